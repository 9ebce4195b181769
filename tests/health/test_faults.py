import numpy as np
import pytest
from scipy import stats

from lightloom.health.faults import Stream, draw_faults, laser_causes, replay_faults
from lightloom.model.fault_events import Effect, FaultEvents
from lightloom.spec.catalogue.reliability import DAY_S, Reliability, Repair
from lightloom.spec.faults import LaserSettings

REPAIR = Repair(median_s=2 * DAY_S, mean_s=5 * DAY_S, source="")
PART = Reliability(mtbf_s=100 * DAY_S, source="", repair=REPAIR)
STREAM = Stream(0, 0, "links")


def test_counts_are_poisson():
    draws = (draw_faults(Stream(1, run, "links"), 20, PART, 30 * DAY_S) for run in range(2000))
    counts = [np.sum(faults.start_s >= 0) for faults in draws]
    assert np.mean(counts) == pytest.approx(6, rel=0.03)
    assert np.var(counts) == pytest.approx(6, rel=0.1)


def test_repairs_are_lognormal_with_the_stated_median_and_mean():
    faults = draw_faults(STREAM, 200_000, PART, 30 * DAY_S)
    lengths_s = (faults.end_s - faults.start_s)[faults.start_s >= 0]
    assert stats.kstest(lengths_s, stats.lognorm(REPAIR.sigma, scale=2 * DAY_S).cdf).pvalue > 0.01
    assert lengths_s.mean() == pytest.approx(5 * DAY_S, rel=0.03)


@pytest.mark.parametrize("day", [0, 1, 5, 29])
def test_the_fleet_starts_in_its_steady_state(day):
    faults = draw_faults(STREAM, 200_000, PART, 30 * DAY_S)
    down = np.sum((faults.start_s <= day * DAY_S) & (faults.end_s > day * DAY_S))
    assert down == pytest.approx(200_000 * 5 / 100, rel=0.03)


def test_more_units_meet_the_same_faults_and_more():
    few, many = (set(draw_faults(STREAM, units, PART, 30 * DAY_S).start_s) for units in (500, 800))
    assert few < many
    assert not few & set(draw_faults(STREAM._replace(name="other"), 500, PART, 30 * DAY_S).start_s)


def test_shared_causes_take_whole_groups_and_keep_the_rate_of_each_laser():
    causes = laser_causes(LaserSettings(common_share=0.2, warned_share=0.3))
    faults = draw_faults(STREAM, 64 * 20_000, PART, 30 * DAY_S, causes)
    size, warned = faults.amount[faults.start_s >= 0], faults.effect[faults.start_s >= 0] == Effect.WORN_OUT
    assert set(size) == {1, 8, 32, 64}
    assert np.all(faults.part % faults.amount == 0)
    assert size.sum() == pytest.approx(64 * 20_000 * 0.3, rel=0.01)
    assert size[size > 1].sum() / size.sum() == pytest.approx(0.2, abs=0.01)
    assert warned[size == 1].mean() == pytest.approx(0.3, abs=0.01)
    assert not warned[size > 1].any()


TRACE = FaultEvents.of([10, 10, 70], [15, 40, 100], [0, 1, 0]), 10, 100.0


def test_each_group_replays_the_whole_trace_from_its_own_offset():
    faults = replay_faults(STREAM, 50, 200.0, *TRACE)
    new = faults.start_s >= 0
    assert np.bincount(faults.part[new] // 10).tolist() == [6] * 5
    assert (
        len(np.unique(faults.start_s[new & (faults.end_s - faults.start_s < 6)].round(6) % 100 // 1e-3)) >= 5
    )
    assert np.sum(np.minimum(faults.end_s, 200) - np.maximum(faults.start_s, 0)) == pytest.approx(5 * 2 * 65)


def test_a_smaller_cluster_meets_its_share_of_the_trace():
    replays = [replay_faults(Stream(0, run, "trace"), 4, 50.0, *TRACE) for run in range(2000)]
    assert np.mean([np.sum(faults.start_s >= 0) for faults in replays]) == pytest.approx(0.6, rel=0.08)
