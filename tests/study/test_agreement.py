"""`run` and `simulate` read one task graph. `python -m benchmarks.agreement` tries many more files."""

from itertools import islice

import pytest
import yaml

from benchmarks.agreement import buildable_clusters, iteration_s, with_more_hardware
from lightloom import run, simulate

ZERO_2 = "{job: {model: llama-3.1-70b, parallel: {tensor: 8, pipeline: 4}, zero: 2}, gpus: {count: 128}}"
ONE_UPLINK = """
job: {model: mixtral-8x7b, parallel: {tensor: 4, data: 32, expert: 8}, sequence: 3072, overlap: false}
gpus: {count: 128, per_server: 4}
scale_out: {pod: 4, uplinks: 1, switch: tunable-laser}
runs: 2
"""
FEW_PORTS = """
job: {model: llama-3.1-8b, parallel: {tensor: 4, context: 4, data: 4}, zero: 3, sequence: 3072}
gpus: {count: 64}
scale_up: {size: 32, ports: 2, switch: silicon-photonic, bandwidth: 100 Gb/s}
"""


@pytest.mark.parametrize("text", [ZERO_2, ONE_UPLINK], ids=["zero-2", "one-uplink"])
def test_simulate_plays_the_design_that_run_reports(text):
    described = yaml.safe_load(text)
    study, simulated = run(described), simulate(described)
    assert simulated.planned_s == study.iteration_s
    assert simulated.time_s == pytest.approx(study.iteration_s, rel=0.01)
    if "best-static" in study.fabrics:
        assert simulated.time_s < study.fabrics["best-static"].iteration_s / 2
        assert simulated.critical_s()["retune"] > 0


def test_each_further_port_helps_or_does_no_harm():
    described = yaml.safe_load(FEW_PORTS)
    times_s = [
        iteration_s(described | {"scale_up": described["scale_up"] | {"ports": n}}) for n in (1, 2, 3, 4)
    ]
    assert times_s == sorted(times_s, reverse=True) and times_s[-1] < times_s[0]


def test_random_files_agree():
    for seed, described in islice(buildable_clusters(most_gpus=64), 25):
        simulated = simulate(described)
        assert simulated.time_s == pytest.approx(simulated.planned_s, rel=0.05), seed


def test_random_optical_files_agree():
    for seed, described in islice(buildable_clusters(most_gpus=64, family="optical"), 12):
        simulated = simulate(described)
        assert simulated.time_s == pytest.approx(simulated.planned_s, rel=0.05), seed


def test_more_hardware_is_never_slower_on_random_files():
    for seed, described in islice(buildable_clusters(most_gpus=32), 8):
        limit_s = 1.005 * iteration_s(described)
        assert [name for name, more in with_more_hardware(described) if iteration_s(more) > limit_s] == [], (
            seed
        )


def test_a_topology_is_not_charged_for_the_relaying_of_its_rivals():
    parallel = {"pipeline": 5, "data": 3, "order": ["pipeline", "data"]}
    described = {
        "job": {"model": "llama-3.1-8b", "parallel": parallel, "sequence": 2048, "zero": 0, "overlap": False},
        "gpus": {"count": 15},
        "scale_up": {"size": 4},
    }
    three, four = (
        iteration_s(described | {"scale_out": {"pod": 4, "uplinks": uplinks, "bandwidth": "50 Gb/s"}})
        for uplinks in (3, 4)
    )
    assert four <= 1.005 * three
