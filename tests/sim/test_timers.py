import math
from dataclasses import replace

import numpy as np
import pytest

from lightloom.sim.timers.links import believe, damp
from lightloom.sim.timers.storage import stream_io
from lightloom.sim.timers.transport import ack_timeout_s, flap_retry, outage_limit_s, tcp_retry
from lightloom.sim.timers.watchdog import Watchdog, promised_s
from lightloom.spec.roce import Roce

DAMPED = Roce(damping=True)  # suppress 1600, reuse 1200, half-life 15 s, at most 30 s, penalty 1000
INSTANT = Roce(repair_s=0, converge_s=0, rejoin_s=0)


def test_damping_gives_sonics_test_vector():
    damped = damp(DAMPED, [(3, 7), (10, 14), (17, 20)])
    assert [int(penalty) for penalty in damped.penalties] == [1000, 1723, 2247]
    assert damped.down == [(3, 7), (10, pytest.approx(30.6, abs=0.05))]
    assert damped.suppressed == damped.down[1:]


def test_the_penalty_is_capped_so_that_suppression_ends_in_time():
    damped = damp(DAMPED, [(t, t + 0.05) for t in np.arange(100) / 10])
    assert max(damped.penalties) == 4800
    assert damped.suppressed[0][1] == pytest.approx(9.9 + 30)


@pytest.mark.parametrize(("threshold", "held"), [(1600, True), (2000, False)])
def test_three_changes_in_ten_seconds_need_a_threshold_under_two_penalties(threshold, held):
    damped = damp(replace(DAMPED, suppress_threshold=threshold), [(0, 1), (10, 11)])
    assert int(damped.penalties[1]) == 1629
    assert bool(damped.suppressed) == held


@pytest.mark.parametrize("invalid", [{"half_life_s": 31}, {"reuse_threshold": 1601}, {"half_life_s": 0}])
def test_invalid_damping_is_off(invalid):
    assert not damp(replace(DAMPED, **invalid), [(0, 1), (2, 3), (4, 5)]).suppressed


def test_hold_times_hide_short_outages_and_short_returns():
    roce = replace(INSTANT, hold_down_s=1, hold_up_s=5)
    assert believe(roce, [(0, 0.5), (10, 12), (15, 15.5)], [], [], to_host=False).local == [(11, 20.5)]


def test_news_reaches_neighbours_first_and_silence_waits_for_keep_alives():
    roce = Roce(repair_s=1, converge_s=4, rejoin_s=2, bfd_s=3, lacp_s=90)
    dark = believe(roce, [(10, 20)], [], [], to_host=False)
    assert (dark.local, dark.everywhere) == ([(11, 23)], [(14, 26)])
    assert believe(roce, [], [(10, 20)], [], to_host=False).local == [(14, 23)]
    assert believe(roce, [], [(10, 20)], [], to_host=True).local == []


@pytest.mark.parametrize(
    ("exponent", "one_s", "seven_s", "eight_s"),
    [(14, 0.067, 0.47, 0.54), (18, 1.07, 7.5, 8.6), (20, 4.29, 30, 34.4)],
)
def test_the_timeout_table(exponent, one_s, seven_s, eight_s):
    roce = replace(INSTANT, ack_exponent=exponent)
    assert (ack_timeout_s(roce), outage_limit_s(roce)) == pytest.approx((one_s, seven_s), rel=0.01)
    under, over = (
        flap_retry(roce, outage_limit_s(roce) * f, way_round=False, to_host=True) for f in (0.999, 1.001)
    )
    assert under == (True, pytest.approx(seven_s, rel=0.01))
    assert over == (False, pytest.approx(eight_s, rel=0.01))


@pytest.mark.parametrize("exponent", [0, 32])
def test_with_no_ack_timeout_the_collective_times_out(exponent):
    assert flap_retry(Roce(ack_exponent=exponent), 1, way_round=False, to_host=True) == (False, 600)


def test_a_way_round_saves_the_job_only_if_routing_is_quicker_than_nccl():
    old = Roce(ack_exponent=14)
    assert flap_retry(old, 60, way_round=True, to_host=False) == (True, 2 * ack_timeout_s(old))
    assert not flap_retry(replace(old, converge_s=1), 60, way_round=True, to_host=False).survived


def test_tcp_backs_off():
    assert tcp_retry(Roce(), 0, lambda at_s: at_s > 2) == (True, pytest.approx(3.0))
    assert tcp_retry(Roce(), 0, lambda at_s: at_s > 59) == (False, 60)


@pytest.mark.parametrize(("detect_s", "poll_s"), [(0.1, 0.1), (0.4, 0.4), (0.2, 0.1), (0.08, 0.01)])
def test_the_watchdog_trips_within_detection_plus_one_poll(detect_s, poll_s):
    roce, paused_s = (
        Roce(watchdog_detect_s=detect_s, watchdog_poll_s=poll_s),
        np.linspace(0.01, 0.99, 50) * poll_s,
    )
    watchdog, tripped_s = Watchdog(roce, 50), np.zeros(50)
    for poll in range(1, 20):
        tripped_s[watchdog.poll(paused_s <= (poll - 1) * poll_s, np.zeros(50, bool))] = poll * poll_s
    assert (detect_s < tripped_s - paused_s).all() and (tripped_s - paused_s < promised_s(roce)).all()


def test_one_clean_poll_restarts_the_watchdog_and_quiet_restores_it():
    watchdog = Watchdog(Roce(watchdog_detect_s=0.2, watchdog_restore_s=0.2, watchdog_poll_s=0.1), 1)
    states = []
    for stuck in (1, 0, 1, 1, 0, 1, 0, 0):
        watchdog.poll(np.array([stuck], bool), np.array([not stuck]))
        states.append(int(watchdog.tripped[0]))
    assert states == [0, 0, 0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("settings", "outages", "stalls", "error_s"),
    [
        ({}, [[(0, 900)], []], [(0, 5)], None),  # moves to the other path at the keep-alive
        ({}, [[(0, 2)]], [(0, 2)], None),  # never noticed
        ({}, [[(0, 62)]], [(0, 65)], None),  # queues until a reconnection
        ({}, [[(0, 900)]], [(0, 605)], 605),
        ({"fast_fail_s": 20}, [[(0, 62)]], [(0, 25)], 25),
        ({"controller_loss_s": math.inf}, [[(0, 900)]], [(0, 905)], None),
        ({}, [[(0, 900)], [(100, 122)]], [(0, 5), (100, 125)], None),
        ({}, [[(0, 900)], [(0, 900)]], [(0, 605)], 605),
    ],
)
def test_nvme_multipath(settings, outages, stalls, error_s):
    assert stream_io(Roce(**settings), outages) == (stalls, error_s)
