"""A headless Chromium or Firefox, driven by WebDriver BiDi. It looks up no host."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from websockets.sync.client import ClientConnection, connect

PROGRAMS = {
    "chromium": shutil.which("chromedriver"),
    "firefox": shutil.which("firefox-esr") or shutil.which("firefox"),
}
_CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
_PATIENCE_S = 120


class Browser:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket, self._sent = socket, 0
        self.console: list[str] = []  # everything that the pages have logged or thrown

    def call(self, method: str, **params: Any) -> Any:
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(_PATIENCE_S))).get("id") != self._sent:
            if answer.get("method") == "log.entryAdded":
                self.console.append(answer["params"]["text"])
        if answer["type"] == "error":
            raise RuntimeError(f"{method}: {answer['message']}")
        return answer["result"]

    def begin(self) -> None:
        self.call("session.subscribe", events=["log.entryAdded"])
        self._tab = self.call("browsingContext.create", type="tab")["context"]

    def open(self, path: Path) -> None:
        self.call("browsingContext.navigate", context=self._tab, url=path.resolve().as_uri(), wait="complete")
        self.value("typeof drawn == 'undefined' || drawn.then(() => true)")

    def value(self, expression: str) -> Any:
        script = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        found = self.call(
            "script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=True
        )
        if found["type"] != "success":
            raise RuntimeError(found["exceptionDetails"]["text"])
        return json.loads(found["result"]["value"])

    def resize(self, width: int) -> None:
        self.call("browsingContext.setViewport", context=self._tab, viewport={"width": width, "height": 900})
        self.wait_for(
            f"innerWidth == {width} && [...document.querySelectorAll('.chart')].every("
            "chart => !chart.checkVisibility() || Math.abs(chart._fullLayout.width - chart.offsetWidth) < 2)"
        )

    def wait_for(self, expression: str) -> Any:
        deadline = time.monotonic() + _PATIENCE_S / 4
        while not (found := self.value(expression)):
            if time.monotonic() > deadline:
                raise TimeoutError(expression)
            time.sleep(0.05)
        return found

    def point_at(self, element: str) -> None:
        """Move the mouse to the middle of the element that a script's expression gives."""
        x, y = self.value(
            f"(it => (it.scrollIntoView({{block: 'center'}}), it = it.getBoundingClientRect(), "
            f"[it.x + it.width / 2, it.y + it.height / 2]))({element})"
        )
        self._act("pointer", [{"type": "pointerMove", "x": round(x) + dx, "y": round(y)} for dx in (1, 0)])

    def type(self, selector: str, text: str) -> None:
        """Replace what a field holds, key by key."""
        self.value(f"(it => (it.focus(), it.select()))(document.querySelector({json.dumps(selector)}))")
        self._act("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def screenshot(self, path: Path) -> None:
        found = self.call("browsingContext.captureScreenshot", context=self._tab, origin="document")
        path.write_bytes(base64.b64decode(found["data"]))

    def _act(self, device: str, actions: list[dict[str, Any]]) -> None:
        source = {"type": device, "id": device, "actions": actions}
        self.call("input.performActions", context=self._tab, actions=[source])


@contextmanager
def browser(name: str, *, dark: bool = False) -> Iterator[Browser]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        address = (_firefox if name == "firefox" else _chromium)(stack, folder, dark)
        opened = Browser(stack.enter_context(connect(address, max_size=None, proxy=None, ping_interval=None)))
        if name == "firefox":
            opened.call("session.new", capabilities={})
        opened.begin()
        yield opened


def _chromium(stack: ExitStack, folder: Path, dark: bool) -> str:
    port = _started(stack, folder, [PROGRAMS["chromium"], "--port=0"], r"successfully on port (\d+)")
    flags = [*_CHROMIUM_FLAGS, f"--user-data-dir={folder}", *["--force-dark-mode"] * dark]
    wanted = {"capabilities": {"alwaysMatch": {"webSocketUrl": True, "goog:chromeOptions": {"args": flags}}}}
    request = Request(f"http://127.0.0.1:{port}/session", json.dumps(wanted).encode())
    with build_opener(ProxyHandler({})).open(request, timeout=_PATIENCE_S) as answer:
        return json.load(answer)["value"]["capabilities"]["webSocketUrl"]


def _firefox(stack: ExitStack, folder: Path, dark: bool) -> str:
    settings = {
        "layout.css.prefers-color-scheme.content-override": int(not dark),
        "network.dns.disabled": True,
        "network.proxy.type": 0,
    }
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(value)});\n" for key, value in settings.items())
    (folder / "user.js").write_text("".join(lines))
    command = [PROGRAMS["firefox"], "--headless", "--no-remote", "--profile", folder]
    return _started(stack, folder, [*command, "--remote-debugging-port=0"], r"(ws://\S+)\n") + "/session"


def _started(stack: ExitStack, folder: Path, command: list[Any], announcement: str) -> str:
    """Start a program, which ends with the stack, and return the address that it prints."""
    with (folder / "log").open("w") as log:
        process = stack.enter_context(
            subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        )
    stack.callback(os.killpg, process.pid, signal.SIGKILL)
    deadline = time.monotonic() + _PATIENCE_S
    while not (found := re.search(announcement, said := (folder / "log").read_text())):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{command[0]} did not start: {said}")
        time.sleep(0.1)
    return found[1]
