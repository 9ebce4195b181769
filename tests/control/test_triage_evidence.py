"""What counts against a module and what does not, over time."""

import numpy as np
import pytest

from benchmarks.healthy_fleet import ROOMS, risks
from benchmarks.telemetry import FAILING, write_fleet
from lightloom.control.triage.api import triage
from lightloom.formats.operator import thinning
from lightloom.formats.tables import codes

KERNEL = "2026-03-01T{} {} kernel: mlx5_core 0000:1a:00.0 {}: Link {}\n".format
SWITCH = "2026-03-01T{} leaf1 Ebra: Line protocol on Interface {}, changed state to {}\n".format
CABLES = "device,port,peer,peer port\ngpu1,eth0,leaf1,Et1\ngpu2,eth0,leaf1,Et2\n"


@pytest.fixture
def ranked(tmp_path):
    def rank(files, **options):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return {module.id: module for module in triage(tmp_path, **options).modules}

    return rank


@pytest.mark.parametrize(
    "room", ["a week, hourly", "all in phase", "steps of 0.5 dB", "one day, every 10 min"]
)
def test_a_healthy_fleet_is_calm_and_a_wear_out_in_it_is_found(room):
    healthy, worn = risks(ROOMS[room], 150, seed=5)
    assert healthy.max() < 0.5 < np.median(worn)


def test_light_that_keeps_dipping_counts_though_it_has_come_back(ranked):
    dips = np.where(np.arange(2000) % 200 // 10 == 5, -10, 0)
    rows = (
        f"{1.7e9 + 4 * i:.0f},dipping,{-5 + dip}\n{1.7e9 + 4 * i:.0f},steady,{-5 - 0.1 * (i > 1900)}\n"
        for i, dip in enumerate(dips)
    )
    dipping, steady = ranked({"t.csv": "time,id,rx_dbm\n" + "".join(rows)}).values()
    assert dipping.reason.startswith("Receive power fell by up to 10.0 dB and came back, 10 times.")
    assert steady.risk < 0.01 < 0.5 < dipping.risk


def test_a_reboot_excuses_the_far_end_but_not_a_link_that_stays_down(ranked):
    log = "".join(SWITCH("10:00:00", f"Ethernet{n}", "down") for n in (1, 2))
    log += "".join(f"2026-03-01T10:05:00 gpu{n} kernel: Linux version 6.8.0\n" for n in (1, 2))
    log += SWITCH("10:06:00", "Ethernet1", "up") + SWITCH("12:00:00", "Ethernet3", "up")
    modules = ranked({"syslog": log, "cables.csv": CABLES})
    assert modules["leaf1:Ethernet1"].risk < 0.01
    assert (modules["leaf1:Ethernet2"].risk, modules["leaf1:Ethernet2"].action) == (
        0.5,
        "look at the far end",
    )


def test_nics_that_drop_together_are_excused_and_the_legs_of_a_switch_port_are_not(ranked):
    log = "".join(
        KERNEL(time, "gpu1", f"eth{n}", state) + SWITCH(time, f"Ethernet1/{n}", state)
        for time, state in (("10:00:00", "down"), ("10:04:00", "up"))
        for n in range(4)
    )
    modules = ranked({"syslog": log})
    assert modules["gpu1:eth0"].risk < 0.01 < modules["leaf1:Ethernet1/0"].risk


def test_the_order_of_lines_decides_within_a_second_and_without_dates(ranked):
    dmesg = "".join(
        f"[{100 * n + s}.5] mlx5_core eth0: Link {w}\n"
        for n in range(3)
        for s, w in enumerate(["down", "up"])
    )
    modules = ranked(
        {"syslog": SWITCH("10:00:00", "Et1", "up") + SWITCH("10:00:00", "Et1", "down"), "n1.log": dmesg}
    )
    assert "not seen to return" in modules["leaf1:Et1"].reason
    assert modules["n1:eth0"].reason.startswith("The link went down 3 times")


def test_a_counter_that_a_reboot_cleared_shows_no_flap_and_bits_give_a_ber(ranked):
    rows = "time,id,link_down_events,rx_corrected_bits_phy,rx_bits_phy\n"
    rows += "2026-03-01 10:00,a,40,0,0\n2026-03-01 11:00,a,1,0,0\n"
    rows += "2026-03-01 10:00,b,0,0,0\n2026-03-01 11:00,b,0,5e11,1e15\n"
    noisy, rebooted = ranked({"t.csv": rows}).values()
    assert rebooted.risk < 0.01 < 0.5 < noisy.risk
    assert "pre-FEC BER of 5.0e-04" in noisy.reason


def test_weak_light_is_cleaned_unless_the_far_end_sends_too_little(ranked):
    rows = "host,port,tx_dbm,rx_dbm\ngpu1,eth0,-24,0\nleaf1,Et1,1,-27\ngpu2,eth0,1,0\nleaf1,Et2,1,-27\n"
    modules = ranked({"optics.csv": rows, "cables.csv": CABLES})
    actions = [modules[name].action for name in ("gpu1:eth0", "leaf1:Et1", "leaf1:Et2", "gpu2:eth0")]
    assert actions == ["replace", "look at the far end", "clean", None]


def test_placeholders_and_the_two_ends_of_a_cable_are_not_one_module(ranked):
    rows = "host,port,serial,ber\na,1,0000000,0\na,2,0000000,0\na,3,SN0001,0\nb,3,SN0001,0\nb,4,SN0001,0\n"
    assert sorted(module.ports for module in ranked({"t.csv": rows}).values()) == [
        ["a:1"],
        ["a:2"],
        ["a:3"],
        ["b:3", "b:4"],
    ]


def test_thinning_keeps_the_failing_modules_a_single_dip_and_the_newest_readings(tmp_path, monkeypatch):
    write_fleet(path := tmp_path / "fleet.csv", 100, 2, 168)
    lines = path.read_text().splitlines()
    cells = lines[-4001].split(",")
    lines[-4001] = ",".join([*cells[:7], "-9", cells[8]])
    path.write_text("\n".join(lines))
    whole = triage(path)
    monkeypatch.setattr(thinning, "MOST_SAMPLES", 3000)
    monkeypatch.setattr(codes, "SMALL_BYTES", 100)
    monkeypatch.setattr(codes, "BLOCK_BYTES", 200_000)
    thinned = triage(path)
    assert "one sample in 13" in thinned.notes[0] and not whole.notes
    assert sum(module.risk >= 0.5 for module in thinned.modules) == FAILING
    assert {m.id: (m.health, m.lanes) for m in thinned.modules} == {
        m.id: (m.health, m.lanes) for m in whole.modules
    }
    assert "came back, once" in thinned.modules[FAILING].reason


@pytest.mark.parametrize("seed", range(4))
def test_blocks_hold_the_cells_that_splitting_gives(monkeypatch, tmp_path, seed):
    monkeypatch.setattr(codes, "SMALL_BYTES", 10)
    monkeypatch.setattr(codes, "BLOCK_BYTES", 3000)
    rng = np.random.default_rng(seed)
    pool = ["".join(rng.choice(list("ab1é"), rng.integers(20))) for _ in range(30)]
    rows = [["x" + rng.choice(pool), *rng.choice(pool, 2)] for _ in range(500)]
    (tmp_path / "t.csv").write_text("\n".join(map(",".join, rows)), "utf-8")
    with (tmp_path / "t.csv").open("rb") as file:
        blocks = list(codes.read_blocks(b"p,q,r\nx,y,z\n", file, "t", dict.fromkeys("pqr", ()), {}, 2**20))
    for place, name in enumerate("pqr"):
        cells = [
            table.text(name)[code] for table, own in (block.column(name) for block in blocks) for code in own
        ]
        assert cells[1:] == [row[place] for row in rows]
