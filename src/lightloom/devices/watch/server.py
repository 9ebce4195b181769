"""Serve a watcher's metrics and ranking over HTTP. Pages are made after a poll, so a scrape never waits."""

import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.base.outputs import MONITORING, batch, write_output
from lightloom.devices.watch.metrics import module_metrics, source_metrics
from lightloom.devices.watch.watcher import Watcher
from lightloom.model.fleet.triage import Triage

SHIPPED = ("lightloom.rules.yml", "lightloom.dashboard.json")
_LISTEN = re.compile(r"(?:(\[[\da-fA-F:.]+\]|[\w.-]*):)?(\d{1,5})", re.ASCII)


class WatchServer(ThreadingHTTPServer):
    """A port alone means loopback, and port 0 a free one."""

    def __init__(self, listen: str, watcher: Watcher) -> None:
        match = _LISTEN.fullmatch(listen)
        if match is None or int(match[2]) >= 2**16:
            raise InputError(f"listen: {listen!r} is not an address. Write it like 9719 or 127.0.0.1:9719.")
        host = match[1] or "127.0.0.1"
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        try:
            super().__init__((host.strip("[]"), int(match[2])), _Handler)
        except OSError as error:
            raise InputError(f"listen: {listen} cannot be used ({error.strerror}). Choose another.") from None
        self.url, self._watcher = f"http://{host}:{self.server_address[1]}", watcher
        self._modules = self.metrics = b""

    def __enter__(self) -> "WatchServer":
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def poll(self) -> None:
        if self._watcher.poll():
            self._modules = module_metrics(self._watcher)
        self.metrics = source_metrics(self._watcher) + self._modules

    def ranking(self) -> Triage:
        skipped = {path: why for source in self._watcher.sources for path, why in source.state.skipped}
        return replace(self._watcher.result, skipped=skipped)


class _Handler(BaseHTTPRequestHandler):
    server: WatchServer
    timeout = 30

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        with suppress(OSError):  # the client left
            if path == "/metrics":
                self._send("text/plain; version=0.0.4; charset=utf-8", self.server.metrics)
            elif path == "/triage.json":
                self._send("application/json", json.dumps(self.server.ranking().to_dict()).encode())
            else:
                self.send_error(404, "Use /metrics or /triage.json")

    def _send(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """A line for each scrape would bury the alarms."""


def write_shipped(folder: Path) -> list[Path]:
    """The alert rules and the Grafana dashboard. A copy that the user has changed is not overwritten."""
    contents = {
        folder / name: (files("lightloom.devices") / "monitoring" / name).read_bytes() for name in SHIPPED
    }
    with batch():
        for path, content in contents.items():
            write_output(path, content, MONITORING, make_folder=True)
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{path}: exists and differs. Remove it, or choose another folder.")
    return list(contents)
