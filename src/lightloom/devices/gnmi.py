"""A gNMI client: Get, Set and Subscribe, with every answer flattened to leaves."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's log would repeat each error, unfiltered

import grpc
from pygnmi.create_gnmi_path import gnmi_path_generator
from pygnmi.spec.v080 import gnmi_pb2, gnmi_pb2_grpc

from lightloom.base.files import read_bytes
from lightloom.devices.change import DeviceError
from lightloom.devices.gnmi_endpoint import Endpoint

_PEM_BYTES = 2**22
_SCALARS = ("string_val", "int_val", "uint_val", "bool_val", "float_val", "double_val", "ascii_val")
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    # A rollback cannot wait out the usual back-off of up to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 300_000),  # the shortest that a stock server tolerates
    ("grpc.max_receive_message_length", 2**26),
)


class Update(NamedTuple):
    time_s: float
    path: str  # without keys or module names
    keys: dict[str, str]  # by the name of their list
    value: bool | int | float | str


class Gnmi:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self._login = endpoint, endpoint.login()
        self._channel = _channel(endpoint)
        self._stub = gnmi_pb2_grpc.gNMIStub(self._channel)
        self._prefix = gnmi_pb2.Path(target=endpoint.target) if endpoint.target else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def get(self, paths: Iterable[str]) -> list[Update]:
        wanted = [gnmi_path_generator(path) for path in paths]
        request = gnmi_pb2.GetRequest(prefix=self._prefix, path=wanted, encoding=gnmi_pb2.JSON_IETF)
        with self._calling("Get") as metadata:
            answer = self._stub.Get(request, self.endpoint.timeout_s, metadata)
            return [update for notification in answer.notification for update in _updates(notification)]

    def set(self, path: str, value: object) -> None:
        typed = gnmi_pb2.TypedValue(json_ietf_val=json.dumps(value).encode())
        update = gnmi_pb2.Update(path=gnmi_path_generator(path), val=typed)
        request = gnmi_pb2.SetRequest(prefix=self._prefix, update=[update])
        with self._calling("Set") as metadata:
            self._stub.Set(request, self.endpoint.timeout_s, metadata)

    def subscribe(self, paths: Iterable[str], interval_s: float) -> Iterator[list[Update]]:
        """Samples without end. A stream that stops, for any reason, is a DeviceError."""
        every = {"mode": gnmi_pb2.SAMPLE, "sample_interval": round(interval_s * 1e9)}
        wanted = gnmi_pb2.SubscriptionList(
            prefix=self._prefix,
            subscription=[gnmi_pb2.Subscription(path=gnmi_path_generator(path), **every) for path in paths],
            mode=gnmi_pb2.SubscriptionList.STREAM,
            encoding=gnmi_pb2.JSON_IETF,
        )
        with self._calling("Subscribe") as metadata:
            for answer in self._stub.Subscribe(
                iter([gnmi_pb2.SubscribeRequest(subscribe=wanted)]), None, metadata
            ):
                if answer.HasField("update"):
                    yield list(_updates(answer.update))
        raise DeviceError(f"{self.endpoint.address}: the server ended the subscription")

    @contextmanager
    def _calling(self, call: str) -> Iterator[list[tuple[str, str]]]:
        try:
            yield list(self._login.items())
        except grpc.RpcError as error:
            problem = f"{error.code().name}: {error.details()}"
        except (ValueError, RecursionError) as error:  # broken JSON, or a closed channel
            problem = str(error)
        else:
            return
        if password := self._login.get("password"):
            problem = problem.replace(password, "***")
        raise DeviceError(f"{self.endpoint.address}: {call} failed ({' '.join(problem.split()):.300})")


def _channel(endpoint: Endpoint) -> Any:
    if endpoint.plaintext:
        return grpc.insecure_channel(f"dns:///{endpoint.address}", _OPTIONS)
    pems = (
        read_bytes(path, _PEM_BYTES) if path else None for path in (endpoint.ca, endpoint.key, endpoint.cert)
    )
    named = [("grpc.ssl_target_name_override", endpoint.server_name)] if endpoint.server_name else []
    return grpc.secure_channel(
        f"dns:///{endpoint.address}", grpc.ssl_channel_credentials(*pems), [*_OPTIONS, *named]
    )


def _updates(notification: Any) -> Iterator[Update]:
    for update in notification.update:
        elements = [*notification.prefix.elem, *update.path.elem]
        keys = {_bare(e.name): ",".join(e.key[k] for k in sorted(e.key)) for e in elements if e.key}
        names, value = [_bare(element.name) for element in elements], _value(update.val)
        if isinstance(value, dict) and [_bare(name) for name in value] == names[-1:]:
            names.pop()  # SONiC wraps a value in its own name
        for path, own_keys, leaf in _leaves(names, keys, value):
            yield Update(notification.timestamp / 1e9, path, own_keys, leaf)


def _value(typed: Any) -> Any:
    kind = typed.WhichOneof("value")
    if kind in ("json_val", "json_ietf_val"):
        return json.loads(getattr(typed, kind))
    if kind == "decimal_val":
        return typed.decimal_val.digits * 10.0**-typed.decimal_val.precision
    return getattr(typed, kind) if kind in _SCALARS else None


def _leaves(
    names: Sequence[str], keys: dict[str, str], value: Any
) -> Iterator[tuple[str, dict[str, str], Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves([*names, _bare(name)], keys, inner)
    elif isinstance(value, list):
        # In OpenConfig, the only leaves directly under a list's entry are its keys.
        for entry in (entry for entry in value if names and isinstance(entry, dict)):
            key = ",".join(str(entry[k]) for k in sorted(entry) if not isinstance(entry[k], dict | list))
            yield from _leaves(names, keys | {names[-1]: key}, entry)
    elif value is not None:
        yield "/" + "/".join(names), keys, value


def _bare(name: str) -> str:
    return name.rpartition(":")[2]
