"""`watch` on files, on a gNMI stream, and with a real Prometheus on both sides of it. All on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from lightloom.devices.watch.files import FileSource
from lightloom.devices.watch.metrics import module_metrics, source_metrics
from lightloom.devices.watch.prometheus import PrometheusSource
from lightloom.devices.watch.server import WatchServer, write_shipped
from lightloom.devices.watch.watcher import Watcher
from lightloom.formats.operator.capture import Capture
from lightloom.health.fec import lost_codewords_per_s
from lightloom.report.operations.watch import changes, conditions

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="Debian's prometheus is not installed",
)
PATIENCE_S = 120


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def until(ask):
    deadline_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline_s:
        with suppress(OSError):
            if answer := ask():
                return answer
        time.sleep(0.05)
    pytest.fail("it never happened")


def get(url):
    with urlopen(url, timeout=PATIENCE_S) as answer:
        return answer.read().decode()


def samples(text):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(s.name, s.labels.get("module", s.labels.get("source", ""))): s.value for s in found}


def save(path, text, age_s=1):
    scratch = path.with_suffix(".tmp")
    scratch.write_text(text)
    os.utime(scratch, (time.time() - age_s,) * 2)
    scratch.replace(path)


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def prometheus(folder, target, rules=()):
    """Its address comes from its own log, so that no other program can take the port first."""
    scrape = {"job_name": "test", "static_configs": [{"targets": [target]}]}
    config = {"global": {"scrape_interval": "1s", "evaluation_interval": "250ms"}, "scrape_configs": [scrape]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config | {"rule_files": list(map(str, rules))}))
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]
    with (
        (folder / "log").open("w") as log,
        started("prometheus", *options, "--web.listen-address=127.0.0.1:0", stderr=log),
    ):
        url = (
            "http://"
            + until(lambda: re.search(r'"Listening on" address=(\S+)', (folder / "log").read_text()))[1]
        )
        until(lambda: get(f"{url}/-/ready"))
        yield url


def query(url, expression):
    return json.loads(get(f"{url}/api/v1/query?{urlencode({'query': expression})}"))["data"]["result"]


def fec_stats(bers, lost):
    rows = (
        f"Ethernet{8 * i}  U  {count:,}  {ber:.2e}\n"
        for i, (ber, count) in enumerate(zip(bers, lost, strict=True))
    )
    return (
        "admin@leaf1:~$ portstat -f\n"
        "IFACE  STATE  FEC_UNCORR  FEC_PRE_BER\n-----  -----  ----------  -----------\n" + "".join(rows)
    )


@needs_prometheus
def test_the_shipped_rule_fires_before_the_first_uncorrectable_block(tmp_path):
    """From hour 24, Ethernet0 gains a decade of BER in 8 h. Lost blocks follow from RS(544,514)."""
    rng, hours = np.random.default_rng(0), 62
    bers = 10 ** rng.normal(-8, 0.1, (hours, 8))
    bers[:, 0] *= 10 ** (np.maximum(np.arange(hours) - 24, 0) / 8)
    lost = rng.poisson(lost_codewords_per_s(bers, 50e9) * 3600).cumsum(axis=0)
    first_loss, began_s = int(np.argmax(lost[:, 0] > 0)), int(time.time()) - 3600 * (hours - 1)
    assert first_loss > 48
    (dumps := tmp_path / "dumps").mkdir()
    rules, dashboard = write_shipped(tmp_path)

    def report(first, end):
        for hour in range(first, end):
            save(dumps / f"{began_s + 3600 * hour}.txt", fec_stats(bers[hour], lost[hour]))
        key, wanted = (
            ("lightloom_module_last_seen_timestamp_seconds", "leaf1:Ethernet0"),
            began_s + 3600 * (end - 1),
        )
        until(lambda: samples(get(f"{watch}/metrics")).get(key) == wanted)

    def firing(alert):
        return {
            each["metric"]["module"]
            for each in query(url, f'ALERTS{{alertname="{alert}",alertstate="firing"}}')
        }

    command = [
        sys.executable,
        "-m",
        "lightloom",
        "watch",
        dumps,
        "--listen",
        0,
        "--interval",
        "50ms",
        "--json",
    ]
    with started(*command, stdout=subprocess.PIPE) as process:
        watch = json.loads(process.stdout.readline())["url"]
        assert watch.startswith("http://127.0.0.1:")
        with prometheus(tmp_path, watch.removeprefix("http://"), [rules]) as url:
            report(0, 23)
            report(23, 24)
            until(lambda: query(url, "lightloom_module_risk"))
            assert not query(url, "lightloom_module_risk >= 0.5")
            for hour in range(24, first_loss - 12):
                report(hour, hour + 1)
            assert until(lambda: firing("LightloomModuleAtRisk")) == {"leaf1:Ethernet0"}
            assert [each["value"][1] for each in query(url, "max(lightloom_fec_uncorrected_total)")] == ["0"]

            report(first_loss - 12, hours)
            assert until(lambda: firing("LightloomUncorrectableBlocks")) == {"leaf1:Ethernet0"}
            for panel in json.loads(dashboard.read_text())["panels"]:
                found = [query(url, target["expr"].replace("$device", ".*")) for target in panel["targets"]]
                assert all(found) or panel["title"].startswith(("Frame loss", "Weakest")), panel["title"]
        assert json.loads(get(f"{watch}/triage.json"))["modules"][0]["id"] == "leaf1:Ethernet0"
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
        assert ("at risk", "leaf1:Ethernet0") in [
            (c["kind"], c["subject"]) for c in map(json.loads, process.stdout)
        ]


@needs_prometheus
def test_a_prometheus_server_is_a_source(tmp_path):
    (tmp_path / "metrics").write_text(
        'optic_rx_power_dbm{host="n1",interface="eth0",lane="1"} -11\n'
        'optic_rx_power_low_alarm_threshold_dbm{host="n1",interface="eth0"} -10\n'
        'optic_rx_power_dbm{host="n2",interface="eth0",lane="1"} -1\n'
        'lightloom_pre_fec_ber{host="n1",interface="eth9"} 0.1\n'
    )
    hour_s = int(time.time()) // 3600 * 3600
    past = "".join(
        f'optic_rx_power_dbm{{host="n1",interface="eth0",lane="1"}} -2 {hour_s - 3600 * ago}\n'
        for ago in (4, 3, 2)
    )
    (tmp_path / "past").write_text(f"{past}# EOF\n")
    subprocess.run(
        ["promtool", "tsdb", "create-blocks-from", "openmetrics", "past", "tsdb"], cwd=tmp_path, check=True
    )
    handler = type(
        "Metrics", (SimpleHTTPRequestHandler,), {"guess_type": lambda *_: "text/plain; version=0.0.4"}
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)) as exporter:
        threading.Thread(target=exporter.serve_forever, args=(0.05,), daemon=True).start()
        target = f"127.0.0.1:{exporter.server_port}"
        with prometheus(tmp_path, target) as url:
            until(lambda: query(url, "lightloom_pre_fec_ber"))
            sources = [
                PrometheusSource(url, 'host="n1"'),
                PrometheusSource(url, "="),
                PrometheusSource(f"http://{target}"),
            ]
            watcher = Watcher(sources)
            assert watcher.poll()
        exporter.shutdown()
    (module,) = watcher.result.modules
    assert module.id == "n1:eth0"
    assert "past its low alarm" in module.reason
    assert watcher.result.history_s >= 4 * 3600
    assert [source.state.problem.partition(" (")[0][-3:] for source in sources] == ["", "400", "404"]


@needs_prometheus
def test_promtool_accepts_the_rules_and_silence_raises_alerts(cli, tmp_path):
    rules = cli("watch", "--write-config", "out", "--json").json["rules"]
    source, module = (
        '{job="w",instance="i",source="dumps"}',
        '{job="w",instance="i",device="leaf1",module="leaf1:e0"}',
    )

    def case(news, seen, up, expected):
        series = {
            f"lightloom_source_last_news_timestamp_seconds{source}": news,
            f"lightloom_source_silent_after_seconds{source}": "900x30",
            f"lightloom_source_up{source}": up,
            f"lightloom_module_last_seen_timestamp_seconds{module}": seen,
            'lightloom_last_poll_timestamp_seconds{job="w",instance="i"}': "0+60x30",
        }
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items() if news],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [
                        {"labels": f'{{alertname="Lightloom{name}"}}', "value": 1} for name in expected
                    ],
                }
            ],
        }

    fresh, stale = "0+60x30", "0x30"
    tests = [
        case(fresh, fresh, "1x30", []),
        case(stale, stale, "1x30", ["SourceSilent"]),
        case(stale, stale, "0x30", ["SourceSilent", "SourceFailing"]),
        case(fresh, stale, "1x30", ["ModulesSilent"]),
        case(None, None, None, ["WatchDown"]),
    ]
    Path("tests.yml").write_text(yaml.safe_dump({"rule_files": [rules], "tests": tests}))
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    subprocess.run(["promtool", "test", "rules", "tests.yml"], check=True)
    save(tmp_path / "out" / "a.txt", fec_stats([1e-9], [0]))
    watcher = Watcher([FileSource(tmp_path / "out", tmp_path)])
    watcher.poll()
    page = source_metrics(watcher) + module_metrics(watcher)
    subprocess.run(["promtool", "check", "metrics"], input=page, check=True)
    assert set(re.findall(r"lightloom_\w+", Path(rules).read_text())) <= set(
        re.findall(r"lightloom_\w+", page.decode())
    )


def test_an_overwritten_file_builds_history_and_goes_silent(tmp_path):
    watcher, path = Watcher([FileSource(tmp_path, tmp_path)]), tmp_path / "now.txt"
    for hours, ber, risky in [
        (7, 1e-9, {}),
        (6, 5e-4, {"leaf1:Ethernet0": 1}),
        (5, 5e-4, {"leaf1:Ethernet0": 2}),
    ]:
        save(path, fec_stats([ber, 1e-9], [0, 0]), age_s=3600 * hours)
        assert (watcher.poll(), watcher.poll(), watcher.risky_samples) == (True, False, risky)
    assert watcher.result.history_s == pytest.approx(7200, abs=PATIENCE_S)
    save(tmp_path / "junk.txt", "hello")
    watcher.poll()
    silent = conditions(watcher, time.time())
    assert {kind for kind, _ in silent} == {"at risk", "silent", "not understood"}
    save(path, fec_stats([5e-4, 1e-9], [0, 0]))
    watcher.poll()
    assert [(c["kind"], c["active"]) for c in changes(silent, conditions(watcher, time.time()), 0)] == [
        ("silent", False)
    ]
    metrics = samples(module_metrics(watcher).decode())
    assert metrics["lightloom_pre_fec_ber", "leaf1:Ethernet0"] == 5e-4
    assert not any(name == "lightloom_rx_power_dbm" for name, _ in metrics)


def test_history_is_bounded_and_a_clock_far_ahead_is_ignored():
    watcher, capture, now_s = Watcher([]), Capture(), time.time()
    for minutes in range(-10 * 1440, 1):
        capture.note("a", now_s + 60 * minutes, "ber", 1e-9)
    capture.note("b", now_s + 1e8, "ber", 1e-9)
    watcher.take([capture])
    assert [module.id for module in watcher.result.modules] == ["a"]
    assert 168 < len(watcher._fleet.telemetry.time_s) < 210


def test_a_gnmi_stream_is_a_source_and_survives_a_dropped_connection():
    pytest.importorskip("pygnmi")
    from lightloom.devices.gnmi_endpoint import Endpoint
    from lightloom.devices.watch.gnmi import GnmiSource
    from tests.devices.gnmi_switch import Switch

    port, part = "/interfaces/interface[name=Ethernet0]", "/components/component[name=Xcvr1]"
    light = f"{part}/transceiver/physical-channels/channel[index=2]/state/input-power/instant"
    with Switch(["Ethernet0"]) as switch:
        switch.leaves |= {
            f"{port}/state/transceiver": "Xcvr1",
            f"{port}/ethernet/state/counters/fec-uncorrectable-blocks": "4",
            f"{part}/transceiver/state/fec-uncorrectable-blocks": "9",
            f"{part}/transceiver/thresholds/threshold[severity=WARNING]/state/input-power-lower": "-7.0",
            f"{part}/state/temperature/instant": "51.5",
            "/components/component[name=CPU]/state/temperature/instant": "90",
            light: "-1.5",
        }
        with closing(GnmiSource(Endpoint(address=switch.address, plaintext=True), 0.05)) as source:
            watcher = Watcher([source])
            until(watcher.poll)
            (module,) = watcher.result.modules
            assert (module.id, module.counters) == ("127.0.0.1:Ethernet0", {"fec_uncorrected": 4})
            assert module.lanes == {"2": {"temperature_c": 51.5, "rx_power_dbm": -1.5}}
            switch.hook = lambda call, request, context: context.abort(14, "busy")
            switch.drop()
            until(lambda: not watcher.poll() and source.state.problem)
            switch.leaves[light], switch.hook = "-8", lambda *_: None
            until(lambda: watcher.poll() and "past its low warning" in watcher.result.modules[0].reason)
            assert not source.state.problem


def test_bad_options_are_refused(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "cannot be used" in cli("watch", ".", "--listen", port).refusal
        refusal = cli("watch", "--prometheus", f"http://me:secret@127.0.0.1:{port}").refusal
    assert "secret" not in refusal
    assert "nothing to follow" in cli("watch").refusal
    assert "No such file" in cli("watch", "absent").refusal
    assert "not an address" in cli("watch", ".", "--listen", "x y").refusal
    assert "out of range" in cli("watch", ".", "--interval", "0s").refusal
    (tmp_path / "lightloom.rules.yml").write_text("mine")
    assert "would overwrite" in cli("watch", "--write-config", ".").refusal
    assert "127.0.0.1:9719" in cli("watch", "--help").out
    with WatchServer("0", Watcher([])) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
