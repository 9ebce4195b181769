"""A gNMI client: Get, Set and Subscribe, with every answer flattened to leaves."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NamedTuple, Self

os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's log would repeat each error, unfiltered

import grpc
from pygnmi.create_gnmi_path import gnmi_path_generator
from pygnmi.spec.v080 import gnmi_pb2, gnmi_pb2_grpc

from lightloom.base.files import read_bytes
from lightloom.devices.change import DeviceError, Refused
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
_REFUSALS = (
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "UNIMPLEMENTED",
    "UNKNOWN",
    "OUT_OF_RANGE",
    "FAILED_PRECONDITION",
)
ENCODINGS = ("JSON_IETF", "PROTO", "JSON")  # Older devices have only the last two.


class Form(NamedTuple):
    """How a call is put."""

    origin: str = ""
    database: str = ""  # One of SONiC's, such as STATE_DB. It takes the place of the endpoint's target.
    encoding: str = ENCODINGS[0]


PLAIN = Form()


class Update(NamedTuple):
    time_s: float
    path: str  # It has no keys or module names. In a database it is /TABLE/field.
    keys: dict[str, str]  # They go by the name of their list. In a database there is one, `row`.
    value: bool | int | float | str


class Gnmi:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self._login = endpoint, endpoint.login()
        self.is_sonic = False  # It is set once SONiC's databases have answered.
        self._channel = _channel(endpoint)
        self._stub = gnmi_pb2_grpc.gNMIStub(self._channel)
        self._get_encodings = ["JSON_IETF", "JSON", "PROTO"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def get(self, paths: Sequence[str], database: str = "") -> list[Update]:
        """An encoding that the device lacks is not asked for again."""
        while True:
            form = Form(database=database, encoding=self._get_encodings[0])
            wanted = map(gnmi_path_generator, paths)
            request = gnmi_pb2.GetRequest(prefix=self._prefix(form), path=wanted, encoding=form.encoding)
            try:
                with self._calling("Get") as metadata:
                    answer = self._stub.Get(request, self.endpoint.timeout_s, metadata)
                    return [update for each in answer.notification for update in _updates(each, form)]
            except Refused as refusal:
                if "encoding" not in str(refusal).lower() or len(self._get_encodings) == 1:
                    raise
                self._get_encodings = [name for name in self._get_encodings if name != form.encoding] or [
                    "PROTO"
                ]

    def set(self, path: str, value: object, form: Form = PLAIN) -> None:
        if form.encoding == "PROTO":
            typed = gnmi_pb2.TypedValue(bool_val=bool(value))
        else:
            typed = gnmi_pb2.TypedValue(**{f"{form.encoding.lower()}_val": json.dumps(value).encode()})
        update = gnmi_pb2.Update(path=gnmi_path_generator(path), val=typed)
        request = gnmi_pb2.SetRequest(prefix=self._prefix(form), update=[update])
        with self._calling("Set") as metadata:
            self._stub.Set(request, self.endpoint.timeout_s, metadata)

    def edit(self, deleted: Iterable[str], values: Mapping[str, object], form: Form) -> None:
        """One transaction, in which the deletions come first."""
        typed = (gnmi_pb2.TypedValue(json_ietf_val=json.dumps(value).encode()) for value in values.values())
        request = gnmi_pb2.SetRequest(
            prefix=self._prefix(form),
            delete=map(gnmi_path_generator, deleted),
            update=[
                gnmi_pb2.Update(path=gnmi_path_generator(path), val=value)
                for path, value in zip(values, typed, strict=True)
            ],
        )
        with self._calling("Set") as metadata:
            self._stub.Set(request, self.endpoint.timeout_s, metadata)

    @property
    def encoding(self) -> str:
        """The one that the device has answered in."""
        return self._get_encodings[0]

    def subscribe(
        self, paths: Iterable[str], interval_s: float, form: Form = PLAIN
    ) -> Iterator[list[Update]]:
        """Samples without end. A stream that stops, for any reason, is a DeviceError."""
        with self._calling("Subscribe") as metadata:
            for answer in self._stub.Subscribe(self._subscription(paths, interval_s, form), None, metadata):
                if answer.HasField("update"):
                    yield list(_updates(answer.update, form))
        raise DeviceError(f"{self.endpoint.address}: the server ended the subscription")

    def first_sample(self, path: str, interval_s: float, form: Form) -> list[Update]:
        """Tries a subscription. A device that takes its time has not refused it."""
        found: list[Update] = []
        with self._calling("Subscribe") as metadata:
            request = self._subscription([path], interval_s, form)
            stream = self._stub.Subscribe(request, self.endpoint.timeout_s, metadata)
            try:
                for answer in takewhile(lambda answer: not answer.sync_response, stream):
                    found += _updates(answer.update, form)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise
            finally:
                stream.cancel()
        return found

    def _subscription(self, paths: Iterable[str], interval_s: float, form: Form) -> Iterator[Any]:
        every = {"mode": gnmi_pb2.SAMPLE, "sample_interval": round(interval_s * 1e9)}
        wanted = gnmi_pb2.SubscriptionList(
            prefix=self._prefix(form),
            subscription=[gnmi_pb2.Subscription(path=gnmi_path_generator(path), **every) for path in paths],
            mode=gnmi_pb2.SubscriptionList.STREAM,
            encoding=form.encoding,
        )
        return iter([gnmi_pb2.SubscribeRequest(subscribe=wanted)])

    def _prefix(self, form: Form) -> Any:
        target = form.database or self.endpoint.target
        return gnmi_pb2.Path(origin=form.origin, target=target) if target or form.origin else None

    @contextmanager
    def _calling(self, call: str) -> Iterator[list[tuple[str, str]]]:
        kind = DeviceError
        try:
            yield list(self._login.items())
        except grpc.RpcError as error:
            problem = f"{error.code().name}: {error.details()}"
            kind = Refused if error.code().name in _REFUSALS else DeviceError
        except (ValueError, RecursionError) as error:  # The JSON is broken, or the channel closed.
            problem = str(error)
        else:
            return
        if password := self._login.get("password"):
            problem = problem.replace(password, "***")
        raise kind(f"{self.endpoint.address}: {call} failed ({' '.join(problem.split()):.300})")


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


def _updates(notification: Any, form: Form) -> Iterator[Update]:
    for update in notification.update:
        elements = [*notification.prefix.elem, *update.path.elem]
        if form.database:
            for *names, leaf in _fields([element.name for element in elements], _value(update.val)):
                if len(names) > 2:
                    yield Update(
                        notification.timestamp / 1e9, f"/{names[0]}/{names[-1]}", {"row": names[-2]}, leaf
                    )
            continue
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


def _fields(names: list[str], value: Any) -> Iterator[tuple[Any, ...]]:
    """A database's rows have names such as Ethernet0:3 and Ethernet1/1, which must stay whole."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields([*names, name], inner)
    elif isinstance(value, str | int | float):
        yield (*names, value)


def _bare(name: str) -> str:
    return name.rpartition(":")[2]
