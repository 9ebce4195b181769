"""A small OpenConfig switch behind a gRPC server on loopback."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from pygnmi.create_gnmi_path import gnmi_path_degenerator, gnmi_path_generator
from pygnmi.spec.v080 import gnmi_pb2, gnmi_pb2_grpc

_MOST_SAMPLES = 2000


class Switch(gnmi_pb2_grpc.gNMIServicer):
    """`hook(call, request, context)` runs before each call, and may delay or abort it."""

    def __init__(self, ports=(), credentials=None, password=None):
        self.leaves, self.sets, self.calls = {}, [], 0
        self.hook = lambda call, request, context: None
        self._credentials, self._password, self._lock = credentials, password, threading.Lock()
        self.address = "127.0.0.1:0"
        for port in ports:
            self.enable(port, True)

    def __enter__(self):
        self._server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.so_reuseport", 0)])
        gnmi_pb2_grpc.add_gNMIServicer_to_server(self, self._server)
        if self._credentials:
            port = self._server.add_secure_port(self.address, self._credentials)
        else:
            port = self._server.add_insecure_port(self.address)
        self.address = f"127.0.0.1:{port}"
        self._server.start()
        return self

    def __exit__(self, *_):
        with self._lock:
            self._server.stop(None).wait()

    def drop(self):
        """Cut every connection, and listen again on the same port."""
        with self._lock:
            self._server.stop(None).wait()
            self.__enter__()

    def enable(self, port, enabled):
        self.leaves[f"/interfaces/interface[name={port}]/config/enabled"] = enabled
        self.light(port, enabled)

    def light(self, port, lit):
        self.leaves[f"/interfaces/interface[name={port}]/state/oper-status"] = "UP" if lit else "DOWN"

    @property
    def disabled(self):
        return [path for path, value in self.leaves.items() if value is False]

    def Get(self, request, context):
        self._admit("Get", request, context)
        paths = ["/" + gnmi_path_degenerator(path) for path in request.path]
        if not set(paths) <= set(self.leaves):
            context.abort(grpc.StatusCode.NOT_FOUND, "no such path")
        return gnmi_pb2.GetResponse(notification=[self._notification(paths)])

    def Set(self, request, context):
        self._admit("Set", request, context)
        for update in request.update:
            assert [element.name for element in update.path.elem] == [
                "interfaces",
                "interface",
                "config",
                "enabled",
            ]
            change = update.path.elem[1].key["name"], json.loads(update.val.json_ietf_val)
            self.enable(*change)
            self.sets.append(change)
        return gnmi_pb2.SetResponse()

    def Subscribe(self, requests, context):
        request = next(requests)
        self._admit("Subscribe", request, context)
        for sample in range(_MOST_SAMPLES):
            if not context.is_active():
                return
            yield gnmi_pb2.SubscribeResponse(update=self._notification(list(self.leaves)))
            if sample == 0:
                yield gnmi_pb2.SubscribeResponse(sync_response=True)
            time.sleep(request.subscribe.subscription[0].sample_interval / 1e9)

    def _admit(self, call, request, context):
        self.calls += 1
        given = dict(context.invocation_metadata()).get("password")
        if given != self._password:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, f"wrong password {given}")
        self.hook(call, request, context)

    def _notification(self, paths):
        values = (gnmi_pb2.TypedValue(json_ietf_val=json.dumps(self.leaves[path]).encode()) for path in paths)
        updates = [
            gnmi_pb2.Update(path=gnmi_path_generator(p), val=v) for p, v in zip(paths, values, strict=True)
        ]
        return gnmi_pb2.Notification(timestamp=time.time_ns(), update=updates)
