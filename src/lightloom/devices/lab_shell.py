"""A shell in network, mount and process namespaces of its own.

Every command of the lab goes through it, so none can reach the machine's own network. The lab's namespaces
are named only in its private /run, and when it dies the kernel ends every process and namespace inside.
"""

import os
import queue
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from lightloom.devices.change import DeviceError
from lightloom.devices.tether import Tether

FRR = Path("/usr/lib/frr")
_PATH = f"/usr/sbin:/usr/bin:/sbin:/bin:{FRR}"
_PACKAGES = {
    "unshare": "util-linux",
    "ip": "iproute2",
    "tc": "iproute2",
    "nft": "nftables",
    "bgpd": "frr",
    "vtysh": "frr",
}
_UNSHARE = ("--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "/bin/sh")
_FIRST = f"PATH={_PATH}; mount -t tmpfs tmpfs /run || exit"
_END = "lightloom-status "
_ANSWER_S = 120.0


def lab_obstacle(tools: Iterable[str] = _PACKAGES) -> str:
    """Why the lab cannot be built on this machine, and the repair; or nothing."""
    if sys.platform != "linux":
        return "the lab needs Linux. Run it in a virtual machine."
    if missing := sorted({_PACKAGES[tool] for tool in tools if not shutil.which(tool, path=_PATH)}):
        return f"the lab needs {' and '.join(missing)}. Install with: apt-get install {' '.join(missing)}"
    if os.geteuid():
        return "the lab needs root, for its namespaces. Run it with sudo."
    trial = f"{_FIRST}; ip netns add trial && ip link add type veth && nft add table ip trial"
    tried = subprocess.run([*_unshare(), "-c", trial], capture_output=True, text=True, timeout=_ANSWER_S)
    if tried.returncode:
        said = " ".join(tried.stderr.split())
        return f"the lab cannot make its namespaces ({said:.200}). In a container, use --privileged."
    return ""


class LabShell:
    def __init__(self, tether: Tether, on_report: Callable[[str], None]) -> None:
        """`on_report` gets each line that a background job writes to descriptor 2."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = tether.start(_unshare(), cwd="/", **pipes)
        assert process.stdin
        self._input = process.stdin
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        for stream, deliver in ((process.stdout, self._lines.put), (process.stderr, on_report)):
            threading.Thread(target=_forward, args=[stream, deliver], daemon=True).start()
        self.send(_FIRST)

    def close(self) -> None:
        self._input.close()

    def send(self, script: str) -> None:
        data = f"{script}\n".encode()
        try:
            while data:
                data = data[os.write(self._input.fileno(), data) :]
        except BrokenPipeError:
            raise DeviceError("the lab has ended") from None

    def run(self, script: str) -> str:
        """The output of a script, which stops at its first error."""
        self.send(f"(set -e\n{script}\n) </dev/null 2>&1; printf '\\n{_END}%s\\n' $?")
        output = []
        try:
            while (line := self._lines.get(timeout=_ANSWER_S)) and not line.startswith(_END):
                output.append(line)
        except queue.Empty:
            raise DeviceError("the lab does not answer") from None
        if not line:
            self._lines.put(line)
            raise DeviceError("the lab has ended")
        if int(line.removeprefix(_END)):
            raise DeviceError(f"a command in the lab failed ({' '.join(''.join(output).split())[-300:]})")
        return "".join(output)


def _unshare() -> list[str]:
    return [str(shutil.which("unshare", path=_PATH)), *_UNSHARE]


def _forward(stream: IO[str], deliver: Callable[[str], None]) -> None:
    """Ends with an empty line."""
    with stream:
        for line in stream:
            deliver(line)
    deliver("")
