"""Switches on loopback: Yuma's NETCONF server behind OpenSSH, and a gNMI server with SONiC's OCS tables."""

import json
import os
import pwd
import select
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

PROGRAMS = ("/usr/sbin/netconfd", "/usr/sbin/netconf-subsystem", "/usr/sbin/sshd", "/usr/bin/ssh-keygen")


@contextmanager
def netconf_server():
    """Yields its port, and the settings with which to log in."""
    with ExitStack() as stack:
        folder, user = Path(stack.enter_context(TemporaryDirectory())), pwd.getpwuid(os.geteuid()).pw_name
        for name in ("host", "user"):
            subprocess.run([PROGRAMS[3], "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"SetEnv HOME={folder}\nPermitUserRC no\n"
            f"Subsystem netconf {PROGRAMS[1]} --ncxserver-sockname={port}@{folder}/socket\n"
        )
        if not os.geteuid():
            Path("/run/sshd").mkdir(exist_ok=True)  # OpenSSH does not start as root without it.
        yuma = [
            f"--module={Path(__file__).with_name('optical-switch.yang')}",
            "--no-startup",
            "--target=running",
        ]
        yuma += [
            f"--port={port}",
            f"--ncxserver-sockname={folder}/socket",
            f"--superuser={user}",
            f"--home={folder}",
        ]
        for command in ([PROGRAMS[0], *yuma], [PROGRAMS[2], "-D", "-e", "-f", folder / "sshd_config"]):
            log = stack.enter_context((folder / "log").open("a"))
            server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            stack.callback(server.kill)
        for _ in range(600):
            if (folder / "socket").exists() and "Server listening" in (folder / "log").read_text():
                break
            time.sleep(0.05)
        else:
            raise TimeoutError((folder / "log").read_text())
        yield (
            port,
            {"username": user, "key": str(folder / "user"), "host_key": (folder / "host.pub").read_text()},
        )


class Cable:
    """Passes TCP on to a port on loopback, until it is cut."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_plugged, self._sockets = True, []
        self.breaks_at = None  # the next "request" or "answer", which is lost with its connection
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self.is_plugged:
                    far = socket.create_connection(("127.0.0.1", self._port))
                    self._sockets += [near, far]
                    threading.Thread(target=self._carry, args=[near, far], daemon=True).start()
                else:
                    near.close()

    def _carry(self, near, far):
        with near, far, suppress(OSError):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select([near, far], [], [])[0][0]).recv(65536):
                if self.breaks_at == ("answer" if end is far else "request"):
                    self.breaks_at = None
                    return
                (far if end is near else near).sendall(data)


def sonic_switch(circuits):
    """Each input's state follows its cross-connect one reading late, as SONiC's polled tables do."""
    import grpc
    from pygnmi.spec.v080 import gnmi_pb2

    from tests.devices.gnmi_switch import Switch

    class SonicOcs(Switch):
        def __init__(self):
            super().__init__()
            self.rows = {f"old {a}": {"a_side": f"{a}A", "b_side": f"{b}B"} for a, b in circuits.items()}
            self.state, self.broken = {}, set()

        @property
        def circuits(self):
            return {int(row["a_side"][:-1]): int(row["b_side"][:-1]) for row in self.rows.values()}

        def Get(self, request, context):
            (path,) = request.path
            tables = {
                ("CONFIG_DB", "OCS_CROSS_CONNECT"): self.rows,
                ("STATE_DB", "OCS_PORT_TABLE"): self.state,
            }
            value = json.dumps(tables[request.prefix.target, path.elem[0].name]).encode()
            if request.prefix.target == "STATE_DB":
                self.state = {
                    f"{a}A": {
                        "target_simplex_port_id": f"{b}B",
                        "oper_status": "failed" if (a, b) in self.broken else "tuned",
                    }
                    for a, b in self.circuits.items()
                }
            update = gnmi_pb2.Update(path=path, val=gnmi_pb2.TypedValue(json_ietf_val=value))
            return gnmi_pb2.GetResponse(notification=[gnmi_pb2.Notification(update=[update])])

        def Set(self, request, context):
            assert request.prefix.origin == "sonic-db"
            self.sets.append(request)
            for path in request.delete:
                del self.rows[path.elem[-1].name]
            for update in request.update:
                row = json.loads(update.val.json_ietf_val)
                if any(row.items() & other.items() for other in self.rows.values()):
                    context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the port is in use")
                self.rows[update.path.elem[-1].name] = row
            return gnmi_pb2.SetResponse()

    return SonicOcs()
