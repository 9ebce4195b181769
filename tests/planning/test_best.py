import numpy as np
import pytest

import lightloom
from lightloom.base.errors import InputError
from lightloom.collectives.library import algorithm_names
from lightloom.model.schedule import COLLECTIVES, Schedule
from lightloom.model.step import Step
from lightloom.planning.planner import plan_collective, plan_schedule
from tests.planning.grid import grid_cells, usual_fabric

ROUNDING = 1 + 1e-6


def test_auto_beats_a_sample_of_the_reference_grid(reference):
    for (collective, size_bytes, fabric), harvest_s in list(grid_cells(reference).items())[::37]:
        plan = plan_collective(collective, size_bytes, fabric, baselines=False)
        assert plan.time_s <= harvest_s * ROUNDING
        assert lightloom.check(plan).chunks_replayed


@pytest.mark.parametrize("seed", range(36))
def test_bound_best_harvest_and_baselines_are_in_order(seed):
    rng = np.random.default_rng(seed)
    collective, size_bytes = COLLECTIVES[seed % 6], 10 ** rng.uniform(2, 9)
    fabric = usual_fabric(int(rng.integers(1, 15)), int(rng.integers(1, 7)), 10 ** rng.uniform(-8, -3))
    algorithm = str(rng.choice(algorithm_names(collective)))
    auto = plan_collective(collective, size_bytes, fabric)
    best, harvest = (
        plan_collective(collective, size_bytes, fabric, algorithm=algorithm, method=m)
        for m in ("best", "harvest")
    )
    for plan in (auto, best, harvest):
        assert lightloom.check(plan).time_s == pytest.approx(plan.time_s)
        assert all(
            plan.time_s <= time_s * ROUNDING for time_s in plan.baselines.values() if time_s is not None
        )
        assert plan.baselines["best-static"] <= plan.baselines["static"] * ROUNDING
        assert auto.lower_bound_s <= plan.time_s <= harvest.time_s * ROUNDING


def test_two_ports_take_turns_to_hide_retuning():
    """Each step lasts longer than a retune, so after the first none waits."""
    steps = [Step.shifts(64, stride, 1e3) for stride in (2, 22, 7, 45, 12, 31)]
    fabric = usual_fabric(64, 2, 1e-6)
    plan = plan_schedule(Schedule.from_steps("turns", 64, steps), fabric)
    assert plan.time_s <= 6 * (1e-6 + 1e3 / 1e11) * ROUNDING


def test_a_port_leaves_a_long_step_early_to_retune_for_a_short_one():
    steps = [Step.shifts(64, 2, 1e8), Step.shifts(64, 33, 1e2)]
    plan = plan_schedule(Schedule.from_steps("uneven", 64, steps), usual_fabric(64, 4, 1e-5))
    assert [sum(c is not None for c in phase.ports) for phase in plan.phases[0]] == [4, 3]
    # One port of four is away for the retune; the extra phase costs a hop.
    assert plan.time_s == pytest.approx(1e8 / 4e11 + 1e-5 / 4 + 2e-6 + 0.75 * 5e-7 + 1e-9, rel=1e-6)


def test_held_circuits_are_free_and_others_are_not():
    fabric, ring = usual_fabric(8, 1, 1.0), np.roll(np.arange(8), -1)
    options = {"algorithm": "ring", "baselines": False}
    free = plan_collective("all-reduce", 8e6, fabric, **options)
    assert plan_collective("all-reduce", 8e6, fabric, holding=[ring], **options).time_s == free.time_s
    cut_off = plan_collective("all-reduce", 8e6, fabric, holding=[ring[ring]], **options)
    assert cut_off.time_s == pytest.approx(free.time_s + 1.0)
    # Three hops forward on the stride 3 come to the stride 1, which beats waiting for the switch.
    around = plan_collective("all-reduce", 8e6, fabric, holding=[ring[ring][ring]], **options)
    assert around.time_s == pytest.approx(14 * (5e-7 + 3 * (5e-7 + 1e6 / 1e11)))


@pytest.mark.parametrize("seed", range(12))
def test_plans_avoid_what_has_failed(seed):
    rng = np.random.default_rng(seed)
    fabric, collective = usual_fabric(12, 3, 10 ** rng.uniform(-7, -3)), COLLECTIVES[seed % 5]
    before = plan_collective(collective, 1e7, fabric, baselines=False)
    dead, first, second = rng.permutation(12)[:3].tolist()
    failures = {"failed_nodes": [dead][: seed % 2], "failed_ports": [(first, 0), (second, 1), 2][: seed % 4]}
    plan = plan_collective(collective, 1e7, fabric, holding=before.last_circuits(), **failures)
    assert lightloom.check(plan).chunks_replayed
    for phase in plan.all_phases():
        for port, circuit in enumerate(phase.ports):
            dark = [*failures["failed_nodes"], *(node for node, p in plan.failed_ports if p == port)]
            if circuit is not None:
                assert (plan.circuits[circuit, dark] == -1).all()
                assert not np.isin(plan.circuits[circuit], dark).any()


def test_a_node_without_ports_is_refused():
    with pytest.raises(InputError, match="node 3 has no working port"):
        plan_collective("all-reduce", 1e6, usual_fabric(8, 2), failed_ports=[(3, 0), (3, 1)])
