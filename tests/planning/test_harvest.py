import numpy as np
import pytest

from lightloom.collectives.library import build
from lightloom.model.schedule import Schedule
from lightloom.model.step import Step
from lightloom.planning.checker import check_plan
from lightloom.planning.doubling import doubling_schedules
from lightloom.planning.planner import plan_collective, plan_schedule
from lightloom.planning.search.intervals import cheapest_path
from tests.planning import slow_flows
from tests.planning.grid import fabric_of, grid_rows, usual_fabric


def test_a_sample_of_the_reference_grid(reference):
    for row in grid_rows(reference)[::13]:
        plan = plan_collective(
            row["collective"],
            float(row["bytes"]),
            fabric_of(row),
            algorithm=row["algorithm"],
            method="harvest",
        )
        assert check_plan(plan.to_dict()) <= 1.01 * float(row["harvest_s"]), row
        # The reference sampled its hop limits, and here missed the best; benchmarks/harvest_grid.py shows it.
        beaten = [row[key] for key in ("algorithm", "nodes", "ports", "bytes")] == [
            "binomial",
            "64",
            "4",
            "1048576",
        ]
        assert plan.baselines["static"] == pytest.approx(
            float(row["static_s"]) * (0.986 if beaten else 1), rel=0.01
        )
        every_step_s = pytest.approx(float(row["every_step_s"]), rel=1e-5) if row["every_step_s"] else None
        assert plan.baselines["every-step"] == every_step_s, row


@pytest.mark.parametrize("seed", range(10))
def test_the_dynamic_program_matches_trying_every_split(seed):
    rng = np.random.default_rng(seed)
    costs_s, fabric = rng.uniform(0, 1, (7, 5)), usual_fabric(4, 1, rng.uniform(0, 1))
    rows, columns = np.arange(7), np.arange(5)
    time_s, path = cheapest_path(costs_s, rows, np.ones(7, int), columns, np.zeros(5), fabric.reconfig_s)
    assert time_s + 7 * fabric.startup_s == pytest.approx(slow_flows.best_split_s(costs_s, fabric))
    assert time_s == pytest.approx(
        costs_s[rows, path].sum() + np.count_nonzero(np.diff(path)) * fabric.reconfig_s
    )


@pytest.mark.parametrize(("nodes", "ports", "steps"), [(3, 2, 3), (4, 1, 3), (5, 1, 3), (4, 2, 2)])
def test_exact_equals_brute_force(nodes, ports, steps):
    rng = np.random.default_rng(nodes + ports)
    pairs = [
        Step.from_transfers(
            nodes, range(nodes), rng.integers(nodes, size=nodes), rng.uniform(1e4, 3e5, nodes)
        )
        for _ in range(steps)
    ]
    schedule, fabric = Schedule.from_steps("random", nodes, pairs), usual_fabric(nodes, ports)
    topologies = slow_flows.every_topology(nodes, ports)
    costs_s = [[slow_flows.phase_s(links, step, fabric) for links in topologies] for step in schedule.steps]
    for reconfig_s in (1e-6, 1e-3):
        fabric = usual_fabric(nodes, ports, reconfig_s)
        plan = plan_schedule(schedule, fabric, "exact")
        assert check_plan(plan.to_dict()) == pytest.approx(slow_flows.best_split_s(costs_s, fabric), rel=1e-6)
        assert plan.gap < 1e-5


def test_exact_reports_a_gap_when_it_runs_out_of_time():
    plan = plan_collective(
        "all-to-all", 1e6, usual_fabric(9, 2), algorithm="pairwise", method="exact", exact_seconds=0
    )
    assert 0.01 < plan.gap < 1


@pytest.mark.parametrize("nodes", [2, 8, 64, 256])
def test_the_solver_free_path_equals_the_general_one(nodes):
    for size_bytes, reconfig_s in [(1e3, 1e-8), (1e3, 3e-6), (1e6, 1e-5), (1e8, 1e-4), (1e8, 1.0)]:
        fabric = usual_fabric(nodes, 1, reconfig_s)
        named = build("all-reduce", "recursive-doubling", nodes, size_bytes)
        general = plan_schedule(Schedule.from_steps("unnamed", nodes, named.steps), fabric, "harvest")
        assert doubling_schedules(fabric, size_bytes, reconfig_s)[0][0] == pytest.approx(general.time_s)
        assert plan_schedule(named, fabric, "harvest").time_s == pytest.approx(general.time_s)
