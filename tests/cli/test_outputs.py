"""No command loses a file. The first tests walk every option, so a new output is held to the rule too."""

import os
import re
import shutil
from itertools import combinations
from pathlib import Path

import pytest
import typer

import lightloom
from lightloom.base import outputs
from lightloom.base.outputs import batch, write_output
from lightloom.cli.app import build_app
from lightloom.cli.options import Claim

STORED = Path(__file__).parents[1] / "stored"
PLAN = (STORED / "plan-1.json").read_text()
RING = "0,1e12,0,0\n0,0,1e12,0\n0,0,0,1e12\n1e12,0,0,0\n"
SMALL = "job: {model: llama-3.1-8b, parallel: {tensor: 2}}\ngpus: {count: 16}\nruns: 2\n"


def options(command, words=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from options(inner, (*words, name))
    yield from ((" ".join(words), option) for option in command.params)


def claim_of(option):
    claim = getattr(option.callback, "__wrapped__", None)
    return claim if isinstance(claim, Claim) else None


OPTIONS = list(options(typer.main.get_command(build_app())))
OUTPUTS = [(command, option.opts[0], claim) for command, option in OPTIONS if (claim := claim_of(option))]


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refused(cli, line):
    before = contents()
    message = cli(*line.split()).refusal
    assert contents() == before
    return message


def test_every_option_that_says_it_writes_declares_an_output():
    assert len(OUTPUTS) >= 18
    for command, option in OPTIONS:
        says_so = re.search(r"^(Write|Save)\b|\bto write\b", getattr(option, "help", None) or "")
        if (says_so or option.name == "out") and not option.is_flag:
            assert claim_of(option), f"{command} {option.opts[0]}: declare it with cli.options.output"


def test_no_module_writes_a_users_file_by_itself():
    # The last two write to a scratch folder and to the journal.
    writers = {"base/cache.py", "base/outputs.py", "control/circuit/proof.py", "devices/journal.py"}
    writers |= {"runtime/execute.py", "runtime/ranks.py", "control/circuit/fpga.py"}  # to scratch folders too
    writes = re.compile(
        r"""\.write_(text|bytes)\(|O_CREAT|(?<!archive)\.open\(["'][wax]|\bopen\(\w+, ["'][wax]"""
    )
    root = Path(lightloom.__file__).parent
    found = {
        path.relative_to(root).as_posix() for path in root.rglob("*.py") if writes.search(path.read_text())
    }
    assert found <= writers


@pytest.mark.parametrize(("command", "option", "claim"), OUTPUTS, ids=[f"{c} {o}" for c, o, _ in OUTPUTS])
def test_no_output_replaces_a_file_of_another_kind(cli, command, option, claim):
    """The command lacks its inputs, so each refusal comes before any work."""
    Path("folder").mkdir()
    mine = Path("folder", re.sub(r"\[(.).*?\]|\*", r"\1", claim.names or "mine.csv"))
    mine.write_text(RING)
    Path("link").symlink_to("folder" if claim.names else mine)
    for name in "folder" if claim.names else mine, "link":
        assert f"which is not {claim.kind.name}" in refused(cli, f"{command} {option} {name}")
    assert "Choose another" in refused(cli, f"{command} {option} {mine}/below")


def test_no_two_outputs_share_a_file(cli):
    Path("link.csv").symlink_to("new.csv")
    pairs = [(a[0], a[1], b[1]) for a, b in combinations(OUTPUTS, 2) if a[0] == b[0]]
    assert len(pairs) >= 7
    for command, first, second in pairs:
        assert "a name of its own" in refused(cli, f"{command} {first} new.csv {second} link.csv")


@pytest.mark.parametrize(
    ("line", "content"),
    [
        ("steer X --uplinks 4 --out X", RING),
        ("plan --steps X --out X", RING),
        ("plan --steps X --out X", PLAN),
        ("plan all-reduce --size 1MiB --nodes 4 --holding X --out X", PLAN),
        ("simulate all-reduce --size 1MiB --fabric X --trace X", "src,dst\na,b\nb,c\n"),
        ("export X --out X", PLAN),
        ("calibrate --out X b.log", "# nThread 1 nGpus 1 minBytes 8\n"),
        ("chaos checklist --junit X", SMALL),
        ("run --report X", SMALL),
        ("steer demand.csv --current X --out X", "switch,src,dst\n0,0,1\n"),
    ],
    ids=lambda value: value[:24],
)
def test_an_input_is_not_replaced(cli, line, content):
    Path("x.json").write_text(content)
    assert "would overwrite" in refused(cli, line.replace("X", "x.json"))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_does_not_disguise_an_input(cli, link):
    Path("plan.json").write_text(PLAN)
    link("plan.json", "other.json")
    assert "the input plan.json" in refused(cli, "plan --steps plan.json --out other.json")
    assert "the input other.json" in refused(cli, "plan --steps other.json --out ./plan.json")


@pytest.mark.parametrize("trace", ["start,end,kind\n1,2,server\n", "start,end,goodput_ci95_low\n1,2,3\n"])
def test_a_sweep_keeps_the_trace_that_its_cluster_file_names(cli, trace):
    Path("trace.csv").write_text(trace)
    Path("cluster.yaml").write_text(SMALL + "faults: {trace: trace.csv}\n")
    assert "would overwrite" in refused(cli, "sweep cluster.yaml --vary runs=2,3 --out trace.csv")


@pytest.mark.parametrize(
    "line",
    [
        "plan all-reduce --size 1MiB --nodes 4 --out a --report b",
        "export all-gather --algorithm ring --nodes 4 --out a",
        "simulate all-reduce --size 1MiB --nodes 4 --fabric ring --trace a",
        "chaos run pulled-port --junit a",
        "steer demand.csv --uplinks 4 --out a --sonic-ocs deep/folder",
        "watch --write-config deep/folder",
    ],
)
def test_a_command_replaces_what_it_wrote_and_keeps_the_mode(cli, line):
    Path("demand.csv").write_text(RING)
    status = cli(*line.split()).status
    written = [path for path, content in contents().items() if content and path.name != "demand.csv"]
    inodes = [path.stat().st_ino for path in written]
    for path in written:
        path.chmod(0o440)
    assert written and cli(*line.split()).status == status < 2
    assert all(path.stat().st_ino != old for path, old in zip(written, inodes, strict=True))
    assert {path.stat().st_mode & 0o777 for path in written} == {0o440}
    assert not list(Path().rglob(".*"))


def test_released_files_are_of_their_own_kind_only():
    kinds = [kind for kind in vars(outputs).values() if isinstance(kind, outputs.FileKind)]
    for path, own in [
        (STORED / "plan-1.json", [outputs.PLAN]),
        (STORED / "calibration-1.json", [outputs.CALIBRATION]),
        (STORED / "steer-1.json", [outputs.STEERING]),
        (STORED / "triage-1.json", []),
        (Path(lightloom.__file__).parent / "control/steering/agents.npz", [outputs.WEIGHTS]),
    ]:
        assert [kind for kind in kinds if kind.recognises(path)] == own


def test_steer_carries_its_circuits_on_in_one_file_unless_it_fails(cli):
    Path("ring.csv").write_text(RING)
    Path("down.csv").write_text("pod,port,risk\n0,0,1\n0,1,1\n")
    line = ["steer", "ring.csv", "--uplinks", 2, "--out", "now.json", "--sonic-ocs", "ocs"]
    assert cli(*line).status == cli(*line, "--current", "now.json").status == 0
    before = contents()
    assert cli(*line, "--current", "now.json", "--risk", "down.csv").status == 1
    assert contents() == before


def test_a_switchs_whole_configuration_is_not_taken_for_its_cross_connects(cli):
    Path("switch0.json").write_text('{"OCS_CROSS_CONNECT": {"1A-2B": {"a_side": "1A"}}, "MGMT_PORT": {}}')
    assert "would overwrite" in refused(cli, "steer ring.csv --sonic-ocs .")


def test_an_output_inside_a_folder_of_outputs_is_not_written_twice(cli):
    Path("ring.csv").write_text(RING)
    assert "two outputs" in refused(cli, "steer ring.csv --uplinks 2 --out switch1.json --sonic-ocs .")


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (MemoryError, 2)])
def test_a_command_that_stops_between_outputs_writes_none(cli, monkeypatch, error, status):
    def stop(*_):
        raise error

    monkeypatch.setattr("lightloom.report.html.write_html", stop)
    line = "plan all-reduce --size 1MiB --nodes 4 --out plan.json --report plan.html"
    assert cli(*line.split()).status == status
    assert not contents()


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
def test_a_failure_at_the_last_file_puts_back_the_first(cli, monkeypatch, step):
    shutil.copy(STORED / "plan-1.json", "old.json")
    before, calls, real = contents(), [], getattr(Path, step)

    def third_fails(*arguments):
        calls.append(step)
        if len(calls) == 3:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(Path, step, third_fails)
    with pytest.raises(lightloom.InputError, match="No space left"), batch():
        for name in "old.json", "new/a.json", "new/b.json":
            write_output(name, "{}", outputs.PLAN, make_folder=True)
    assert contents() == before


def test_python_functions_follow_the_same_rule(cli):
    from lightloom.planning.export import export_msccl

    Path("notes.xml").write_text("<notes/>")
    shutil.copy(Path(lightloom.__file__).parent / "control/steering/agents.npz", "agents.npz")
    before = contents()
    with pytest.raises(lightloom.InputError, match="not MSCCL XML"):
        export_msccl(lightloom.build("all-gather", "ring", 4, 1.0), "notes.xml")
    with pytest.raises(lightloom.InputError, match="the input agents"):
        lightloom.train("agents.npz", start="agents.npz")
    assert contents() == before
