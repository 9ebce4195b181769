"""Two gNMI servers on loopback that depart from the specification: community SONiC, and an older device."""

import json
import time

from grpc import StatusCode
from pygnmi.create_gnmi_path import gnmi_path_degenerator
from pygnmi.spec.v080 import gnmi_pb2

from tests.devices.gnmi_switch import Switch


def stream(context, notifications, interval_s):
    yield from (gnmi_pb2.SubscribeResponse(update=each) for each in notifications())
    yield gnmi_pb2.SubscribeResponse(sync_response=True)
    while context.is_active():
        time.sleep(min(interval_s, 0.02))  # Its clock runs fast.
        yield from (gnmi_pb2.SubscribeResponse(update=each) for each in notifications())


class Sonic(Switch):
    """As sonic-net/sonic-gnmi behaves. Its OpenConfig has no state of links, errors or transceivers."""

    def __init__(self, ports=(), native_writes=True, openconfig_writes=False):
        self.databases = {"APPL_DB": {"PORT_TABLE": {}}, "CONFIG_DB": {"PORT": {}}}
        self.native_writes, self.openconfig_writes = native_writes, openconfig_writes
        super().__init__(ports)

    def enable(self, port, enabled):
        status = "up" if enabled else "down"
        self.leaves[f"/interfaces/interface[name={port}]/config/enabled"] = enabled
        self.databases["CONFIG_DB"]["PORT"][port] = {"admin_status": status}
        row = self.databases["APPL_DB"]["PORT_TABLE"].setdefault(port, {})
        row |= {"admin_status": status, "oper_status": status}

    def Get(self, request, context):
        if not request.prefix.target.endswith("_DB"):
            return super().Get(request, context)
        return gnmi_pb2.GetResponse(notification=self._tables(request.prefix, request.path, context))

    def Set(self, request, context):
        (update,) = request.update
        names, value = [element.name for element in update.path.elem], json.loads(update.val.json_ietf_val)
        if (request.prefix.origin or update.path.origin) == "sonic-db":
            if not self.native_writes:
                context.abort(StatusCode.UNIMPLEMENTED, "GNMI native write is disabled")
            assert names[:3] + names[4:] == ["CONFIG_DB", "localhost", "PORT", "admin_status"]
            change = names[3].replace("~1", "/"), {"up": True, "down": False}[value]
        elif not self.openconfig_writes:
            context.abort(StatusCode.UNIMPLEMENTED, "Translib write is disabled")
        elif not isinstance(value, dict):
            context.abort(StatusCode.INVALID_ARGUMENT, "cannot unmarshal the leaf")
        else:
            change = update.path.elem[1].key["name"], value["openconfig-interfaces:enabled"]
        self.enable(*change)
        self.sets.append(change)
        return gnmi_pb2.SetResponse()

    def Subscribe(self, requests, context):
        wanted = next(requests).subscribe
        paths, interval_s = (
            [each.path for each in wanted.subscription],
            wanted.subscription[0].sample_interval / 1e9,
        )
        if not wanted.prefix.origin and not wanted.prefix.target:
            context.abort(StatusCode.UNIMPLEMENTED, "Empty target data not supported")
        if interval_s < (20 if wanted.prefix.origin else 1):
            context.abort(StatusCode.INVALID_ARGUMENT, "Invalid SampleInterval")
        if not wanted.prefix.origin:
            return stream(context, lambda: self._tables(wanted.prefix, paths, context), interval_s)
        if any(path.elem[0].name != "interfaces" for path in paths):
            context.abort(StatusCode.INVALID_ARGUMENT, "Subscribe not supported")
        return stream(context, lambda: [self._notification(list(self.leaves))], interval_s)

    def _tables(self, prefix, paths, context):
        tables = self.databases.get(prefix.target, {})
        names = ["/".join(element.name for element in path.elem) for path in paths]
        if not set(names) <= set(tables):
            context.abort(StatusCode.NOT_FOUND, f"Failed to find {names}")
        values = (gnmi_pb2.TypedValue(json_ietf_val=json.dumps(tables[name]).encode()) for name in names)
        updates = (gnmi_pb2.Update(path=path, val=value) for path, value in zip(paths, values, strict=True))
        return [gnmi_pb2.Notification(prefix=prefix, update=[update]) for update in updates]


class Older(Switch):
    """It has plain JSON only, and refuses a whole subscription if it has no leaf under one of the paths."""

    def Get(self, request, context):
        if request.encoding != gnmi_pb2.JSON:
            context.abort(StatusCode.UNIMPLEMENTED, "unsupported encoding")
        return super().Get(request, context)

    def Set(self, request, context):
        (update,) = request.update
        if not update.val.json_val:
            context.abort(StatusCode.UNIMPLEMENTED, "unsupported encoding")
        update.val.json_ietf_val = update.val.json_val
        return super().Set(request, context)

    def Subscribe(self, requests, context):
        wanted = next(requests).subscribe
        if wanted.encoding != gnmi_pb2.JSON:
            context.abort(StatusCode.UNIMPLEMENTED, "unsupported encoding")
        leaves = []
        for path in (gnmi_path_degenerator(each.path) for each in wanted.subscription):
            before, after = f"/{path}".split("*")
            own = [leaf for leaf in self.leaves if leaf.startswith(before) and after in leaf]
            leaves += own or context.abort(StatusCode.INVALID_ARGUMENT, f"unknown path {path}")
        return stream(context, lambda: [self._notification(leaves)], 0.02)
