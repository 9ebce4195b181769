from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lightloom.base.errors import InputError
from lightloom.base.outputs import MONITORING
from lightloom.cli.options import Json, output

if TYPE_CHECKING:
    from lightloom.devices.watch.watcher import Source, Watcher


def command(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Files or folders to follow, as for triage.")
    ] = None,
    prometheus: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A Prometheus server to read.")
    ] = None,
    match: Annotated[str, typer.Option(help='Label matchers for its series, such as job="leaves".')] = "",
    gnmi: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", help="A device to subscribe to.")
    ] = None,
    username: Annotated[str, typer.Option(help="For gNMI. The password is read from GNMI_PASSWORD.")] = "",
    ca: Annotated[str, typer.Option(metavar="PEM", help="The authority that signed the gNMI devices.")] = "",
    cert: Annotated[str, typer.Option(metavar="PEM", help="A client certificate for gNMI.")] = "",
    key: Annotated[str, typer.Option(metavar="PEM", help="Its key.")] = "",
    plaintext: Annotated[bool, typer.Option("--plaintext", help="Use gNMI without TLS.")] = False,
    listen: Annotated[str, typer.Option(metavar="[HOST:]PORT", help="Where to serve.")] = "127.0.0.1:9719",
    interval: Annotated[str, typer.Option(help="The time between polls.")] = "60s",
    silent_after: Annotated[
        str | None, typer.Option(help="When a source is silent. Default: 3 h for files, else 15 min.")
    ] = None,
    horizon: Annotated[str, typer.Option(help="How far ahead the risk looks.")] = "3days",
    ber_limit: Annotated[float, typer.Option(help="The pre-FEC BER that is a failure.")] = 2.4e-4,
    write_config: Annotated[
        Path | None,
        output(MONITORING, "Write the alert rules and the dashboard, and stop.", folder_of="lightloom.[dr]*"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Follow telemetry, and serve each module's risk to Prometheus."""
    from contextlib import ExitStack, closing

    from lightloom.base.extras import require_extra
    from lightloom.devices.gnmi_endpoint import Endpoint
    from lightloom.devices.watch.files import FileSource
    from lightloom.devices.watch.prometheus import PrometheusSource
    from lightloom.devices.watch.watcher import Watcher
    from lightloom.formats.operator.files import common_folder

    if write_config:
        _write_config(write_config, as_json)
        return
    if not (files or prometheus or gnmi):
        raise InputError("watch: has nothing to follow. Give a folder, --prometheus URL or --gnmi HOST:PORT.")
    interval_s = _time_s(interval, "interval")
    silent_s = None if silent_after is None else _time_s(silent_after, "silent-after")
    sources: list[Source] = [
        FileSource(path, common_folder(files or []), silent_s) for path in dict.fromkeys(files or [])
    ]
    sources += [PrometheusSource(url, match, silent_s) for url in dict.fromkeys(prometheus or [])]
    with ExitStack() as stack:
        for address in dict.fromkeys(gnmi or []):
            require_extra("watch --gnmi", "devices", "grpc", "pygnmi")
            from lightloom.devices.watch.gnmi import GnmiSource

            endpoint = Endpoint(
                address=address,
                username=username,
                password_env="GNMI_PASSWORD" if username else "",
                ca=ca,
                cert=cert,
                key=key,
                plaintext=plaintext,
            )
            sources.append(stack.enter_context(closing(GnmiSource(endpoint, interval_s, silent_s))))
        _serve(Watcher(sources, horizon=horizon, ber_limit=ber_limit), listen, interval_s, as_json)


def _time_s(text: str, where: str) -> float:
    from lightloom.base.units import parse_time

    time_s = parse_time(text, where)
    if not 0.01 <= time_s <= 7 * 86400:
        raise InputError(f"{where}: {text!r} is out of range. Give a time from 10 ms to 7 days.")
    return time_s


def _write_config(folder: Path, as_json: bool) -> None:
    from lightloom.devices.watch.server import write_shipped
    from lightloom.report.terminal import print_blocks, print_json

    rules, dashboard = write_shipped(folder)
    if as_json:
        print_json({"rules": str(rules), "dashboard": str(dashboard)})
    else:
        print_blocks([f"Add {rules} to Prometheus' rule_files.", f"Import {dashboard} into Grafana."])


def _serve(watcher: "Watcher", listen: str, interval_s: float, as_json: bool) -> None:
    import json
    import signal
    import sys
    import time
    from contextlib import suppress

    from lightloom.devices.watch.server import WatchServer
    from lightloom.report.operations.watch import Conditions, change_line, changes, conditions
    from lightloom.report.terminal import print_blocks

    def say(line: str, record: object) -> None:
        print(json.dumps(record)) if as_json else print_blocks([line])
        sys.stdout.flush()

    before: Conditions = {}
    with WatchServer(listen, watcher) as server, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        say(f"Serving {server.url}/metrics and {server.url}/triage.json. Ctrl-C stops.", {"url": server.url})
        while True:
            began_s = time.monotonic()
            server.poll()
            after = conditions(watcher, time.time())
            for change in changes(before, after, time.time()):
                say(change_line(change), change)
            before = after
            time.sleep(max(began_s + interval_s - time.monotonic(), 0))
