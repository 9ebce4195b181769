import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lightloom.devices.journal import Journal
from lightloom.devices.tether import end_group
from tests.targets.small_site import (
    POWER_CYCLE,
    command_section,
    gnmi_section,
    journals,
    script,
    write_experiment,
)

BRIEF = POWER_CYCLE | {"for": "1 ms"}


def crashes(path, target, changed):
    """Kill a run after each of its acts in turn, and recover. Gives whether each kill left a change."""
    command, damage = [sys.executable, "-P", Path(__file__).with_name("crasher.py"), path, target], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as crasher:

        def status(line):
            print(line, file=crasher.stdin, flush=True)
            return int(crasher.stdout.readline())

        while (ended := status(len(damage) + 1)) == -signal.SIGKILL:
            damage.append(bool(changed()))
            assert (status("recover"), changed(), journals()) == (0, [], []), len(damage)
    assert ended == 0
    return damage


def test_gnmi_is_recovered_from_a_kill_at_every_point(switch, tmp_path):
    path = write_experiment(tmp_path, "gnmi", gnmi_section(switch), BRIEF)
    damage = crashes(path, "gnmi", lambda: switch.disabled)
    assert len(damage) >= 10 and sum(damage) >= 5


def test_commands_are_recovered_from_a_kill_at_every_point(tmp_path):
    section = command_section(tmp_path)
    script(tmp_path, "job", "true")
    script(tmp_path, "cut", "sleep 0.02; touch spine0.off")  # an orphan would act after its undo
    path = write_experiment(tmp_path, "command", section, BRIEF)
    damage = crashes(path, "command", lambda: list(tmp_path.glob("*.off")))
    assert len(damage) >= 20 and sum(damage) >= 3


def test_a_line_that_was_cut_short_is_dropped():
    with Journal("devices") as journal:
        journal.open({"kind": "lab", "port": 1})
    with journal.path.open("a") as file:
        file.write('{"schema": "lightl')
    with Journal("devices") as journal:
        journal.open({"kind": "lab", "port": 2})
    assert [json.loads(line)["record"]["port"] for line in journal.path.read_text().splitlines()] == [1, 2]


@pytest.mark.parametrize(
    ("text", "mode", "why"), [("{}\n", 0o600, "is not a whole"), ("", 0o666, "others can write")]
)
def test_a_journal_that_cannot_be_trusted_is_reported_and_kept(cli, text, mode, why):
    with Journal("devices") as journal:
        pass
    journal.path.write_text(text)
    journal.path.chmod(mode)
    outcome = cli("chaos", "recover")
    assert outcome.status == 1 and why in outcome.out and journal.path.exists()


def test_a_process_that_only_shares_the_id_is_spared():
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as other:
        assert end_group({"group": other.pid, "mark": "of-an-old-run", "boot": boot})
        assert other.poll() is None


def test_nothing_to_recover(cli):
    assert "Nothing to recover" in cli("chaos", "recover").out
