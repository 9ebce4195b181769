import json
import math
from dataclasses import astuple

import pytest

import lightloom
from lightloom.network.network import UPLINKS
from lightloom.planning.checker import check_plan
from lightloom.study.bundled import EXAMPLES

FULL_EXAMPLE = """
job:
  model: llama-3.1-70b
  parallel: {tensor: 8, pipeline: 8, data: 32}
  sequence: 8192
  batch: 2048
  checkpoint: {write: 30 s, restart: 5 min, interval: 15 min}
gpus: {count: 2048, kind: h100, per_server: 8, spare_servers: 32}
scale_up: {size: 32, ports: 4, bandwidth: 800 Gb/s, switch: silicon-photonic}
scale_out: {pod: 256, uplinks: 128, bandwidth: 400 Gb/s, switch: mems}
faults:
  mtbf: {server: 264 days}
days: 30
runs: 100
"""


def small(job=(), parallel=(), scale_up=(), scale_out=(), **top):
    """32 GPUs in four optical domains and two pods."""
    return {
        "job": {"model": "llama-3.1-8b", "parallel": {"tensor": 4} | dict(parallel), "sequence": 2048}
        | dict(job),
        "gpus": {"count": 32},
        "scale_up": {"size": 8, "ports": 2, "switch": "silicon-photonic"} | dict(scale_up),
        "scale_out": {"pod": 16, "uplinks": 4} | dict(scale_out),
        "runs": 4,
        "days": 5,
    } | top


def slowdowns(fabric):
    return {parts.name: parts.slowdown for parts in fabric.inventory.parts}


def test_the_full_example_matches_the_goodput_formula(cli, tmp_path):
    (tmp_path / "cluster.yaml").write_text(FULL_EXAMPLE)
    result = cli("run", "cluster.yaml", "--json").json
    rate = 256 / (264 * 86_400)
    formula = rate * 900 / (math.exp(rate * 300) * math.expm1(rate * 930))
    assert result["parameters"] == pytest.approx(70.6e9, rel=0.01)
    for policy in (result["policies"]["reactive"], result["policies"]["predictive"]):
        assert policy["goodput"] == pytest.approx(formula, abs=0.005)
        assert policy["goodput_ci95"][0] < policy["goodput"] < policy["goodput_ci95"][1]
        assert policy["interruptions"] == pytest.approx(rate * 30 * 86_400, rel=0.1)
        tokens_per_s = policy["goodput"] * 2048 * 8192 / result["iteration_s"]
        megawatts = result["fabrics"]["design"]["power_w"] / 1e6
        assert policy["tokens_per_s_per_mw"] == pytest.approx(tokens_per_s / megawatts)
    low, high = result["fabrics"]["fat-tree"]["design_lead"]["reactive"]["tokens_per_s_ci95"]
    unpaired = tokens_per_s * (policy["goodput_ci95"][1] - policy["goodput_ci95"][0])
    assert 0 < high - low < unpaired / 10
    assert not list(tmp_path.glob("*.html"))


def test_the_real_config_with_the_real_trace(data):
    config = data / "model-configs" / "meta-llama--Meta-Llama-3.1-70B_config.json"
    trace = {"path": str(data / "fault-trace" / "fault_trace.json"), "servers": 400}
    job = {"model": str(config), "parallel": {"tensor": 8, "pipeline": 8, "data": 50}}
    study = lightloom.run({"job": job, "gpus": {"count": 3200}, "faults": {"trace": trace}, "runs": 40})
    assert study.design.campaign.policies["reactive"].interruptions == pytest.approx(584 * 30 / 348, rel=0.3)


def test_three_keys_give_a_verdict_a_report_and_every_default(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "{job: {model: llama-3.1-70b, parallel: {tensor: 8, pipeline: 4}}, gpus: {count: 512}}"
    )
    result, shown = cli("run", "c.yaml", "--json").json, cli("run", "c.yaml", "--defaults")
    assert 300e12 < result["flops_per_s_per_gpu"] < 450e12
    assert 0.9 < result["policies"]["reactive"]["goodput"] < 1
    assert not result["warnings"]
    page = (tmp_path / "lightloom-report.html").read_text(encoding="utf-8")
    for default in result["defaults"]:
        assert f"{default['name']} {default['value']}" in " ".join(shown.out.split())
        assert f">{default['name']}</td>" in page
    for heading in ("Circuit timeline", "When reconfiguring pays", "Where the lost time went"):
        assert f">{heading}</h2>" in page


@pytest.mark.parametrize("switch", ["tunable-laser", "mems"])
@pytest.mark.parametrize(
    ("job", "parallel"),
    [
        ({"overlap": False}, {"pipeline": 2}),
        ({"zero": 3, "overlap": False}, {"context": 2}),
        ({"model": "mixtral-8x7b"}, {"tensor": 2, "expert": 4}),
    ],
)
def test_a_design_is_never_slower_than_its_best_static_topology(switch, job, parallel):
    study = lightloom.run(small(job, parallel, {"switch": switch}, {"switch": switch}))
    design, static, tree = study.fabrics.values()
    assert tree.iteration_s * 0.99 < design.iteration_s <= static.iteration_s
    assert (design.iteration_s < static.iteration_s) == (switch == "tunable-laser")
    assert static.breakdown.retune_s == 0
    assert sum(astuple(design.breakdown)) == pytest.approx(design.iteration_s)
    for level in static.job.optical_levels:
        groups = {static.costs[d].first: static.costs[d].ports for d in static.job.demands(level)}
        assert sum(groups.values()) <= level.ports
    for priced in (*design.costs.values(), *static.costs.values()):
        if priced.plan:
            check_plan(priced.plan.to_dict(), "plan")


def test_the_best_static_topology_does_not_depend_on_the_delay():
    def static_s(switch):
        described = small(
            {"overlap": False}, {"pipeline": 2}, {"switch": switch, "ports": 4}, {"switch": switch, "pod": 8}
        )
        return lightloom.run(described).fabrics["best-static"].iteration_s

    assert static_s("robotic") == pytest.approx(static_s("tunable-laser"), rel=1e-9)


def test_groups_share_the_uplinks_of_their_pod():
    """Each pod sends half of all fp32 gradients, less the half of its own share, over 4 uplinks."""
    design = lightloom.run(small()).design
    (demand,) = (
        d for d in design.job.demands(design.job.network.level(UPLINKS)) if d.kind == "reduce-scatter"
    )
    assert design.costs[demand].seconds == pytest.approx(4 * 8.03e9 / 2 / (4 * 50e9 * 0.92), rel=0.01)


def test_a_lost_port_costs_what_the_ports_left_allow():
    """With only tensor traffic, bound by bandwidth, k of 4 ports down stretch it by k / (4 - k)."""
    ports = {"ports": 4, "bandwidth": "400 Gb/s", "efficiency": 1}
    study = lightloom.run(small({"sequence": 32_768}, {"tensor": 8}, ports))
    for fabric in (study.design, study.fabrics["fat-tree"]):
        exposed = fabric.breakdown.scale_up_s / fabric.iteration_s
        for name in ("scale-up links", "scale-up switches"):
            expected = [exposed * down / (4 - down) for down in (1, 2, 3)]
            assert slowdowns(fabric).get(name, expected) == pytest.approx(expected, rel=0.05)
    assert slowdowns(study.design)["NIC links"] == ()


def test_a_lone_uplink_has_no_way_round():
    assert slowdowns(lightloom.run(small(scale_out={"uplinks": 1})).design)["uplinks"] == ()


def test_parts_by_hand():
    prices = {"prices": {"optical_port": 1, "pluggable": 10, "electrical_port": 100, "nic": 0}}
    designs = (
        lightloom.run(small(scale_out=prices | {"switch": name})).design for name in ("mems", "fat-tree")
    )
    cost = [sum(line.price_usd for line in one.parts if line.tier == "scale-out") for one in designs]
    common = 2 * (16 + 4) * 100 + (2 * 32 + 8) * 10
    assert cost == [common + 8, common + 8 * (100 + 10)]


def test_designs_that_cannot_be_built_are_flagged():
    study = lightloom.run(
        small({"model": "llama-3.1-405b"}, scale_up={"radix": 4}, scale_out={"pod": 8, "radix": 2})
    )
    memory, scale_up, scale_out = study.obstacles
    assert "exceeds GPU memory" in memory
    assert "8 GPUs of a domain on a 4-port" in scale_up
    assert "4 pods on a 2-port" in scale_out


@pytest.mark.parametrize("command", ["run", "simulate"])
def test_a_job_that_cannot_be_built_says_so_first(cli, tmp_path, command):
    (tmp_path / "oom.yaml").write_text(
        "{job: {model: llama-3.1-405b, parallel: {tensor: 1}}, gpus: {count: 16}}"
    )
    opening = cli(command, "oom.yaml").out.split()
    assert "Cannot be built: The job exceeds GPU memory" in " ".join(opening[:14])
    assert cli(command, "oom.yaml", "--json").json["buildable"] is False
    (tmp_path / "fits.yaml").write_text(json.dumps(small()))
    assert cli(command, "fits.yaml", "--json").json["buildable"] is True


def test_a_trace_runs_without_a_token_count(cli, data, tmp_path):
    path = data / "aicb" / "G13B-M1-C01_GPT13B_megatron_tp8_pp1_mbs1_A100.txt"
    content = {"job": {"trace": str(path), "parallel": {"tensor": 8}}, "gpus": {"count": 64}, "runs": 4}
    (tmp_path / "c.yaml").write_text(json.dumps(content))
    result = cli("run", "c.yaml", "--json").json
    assert result["iteration_s"] > result["fabrics"]["design"]["breakdown"]["compute_s"] > 0
    assert result["parameters"] is result["policies"]["reactive"]["tokens_per_s_per_mw"] is None
    assert "Iterations/day" in cli("run", "c.yaml").out


def test_a_calibration_fills_the_keys_that_are_left_out(tmp_path):
    fit = {"collective": "all-reduce", "algorithm": "ring", "tier": "scale-up", "nodes": 8, "ports": 1}
    fit |= {"bytes_per_s": 3e11, "startup_s": 3e-6, "hop_s": 0, "least_bytes": 1, "most_bytes": 2}
    line = {"where": "", "ranks": 8, "servers": 1, "sizes_bytes": [1, 2], "times_s": [4.2e-5] * 2}
    line |= {"latency_s": 4.2e-5, "algbw_bytes_per_s": 3e11 / 1.75, "busbw_bytes_per_s": 3e11}
    fits = [line | {"collective": "all-reduce", "problem": None, "calibration": fit}]
    (tmp_path / "fit.json").write_text(json.dumps({"schema": "lightloom.calibration/1", "fits": fits}))
    study = lightloom.run(small(scale_up={"calibration": str(tmp_path / "fit.json"), "hop": "1 us"}))
    tier = study.cluster.scale_up
    assert (tier.bytes_per_s, tier.startup_s, tier.hop_s) == (1.5e11, 3e-6, 1e-6)
    assert "extrapolated" in study.warnings[-1]


def test_the_seed_fixes_the_result():
    def goodputs(seed):
        faults = {"mtbf": {"server": "2 days"}}
        return (
            lightloom.run(small(faults=faults), seed=seed)
            .design.campaign.policies["reactive"]
            .goodputs.tolist()
        )

    assert goodputs(1) == goodputs(1) != goodputs(2)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("800 Gb/s", "800 GHz", "scale_up.bandwidth"),
        ("uplinks", "uplink", "Did you mean 'uplinks'"),
        ("data: 32", "data: 16", "Set data to 32"),
        ("count: 2048", "count: 1e12", "gpus.count"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, tmp_path, old, new, words):
    (tmp_path / "c.yaml").write_text((EXAMPLES / "llama-70b.yaml").read_text().replace(old, new))
    assert words in cli("run", "c.yaml").refusal


@pytest.mark.parametrize(
    ("job", "advice", "repair"),
    [
        ("model: llama-3.1-8b, parallel: {pipeline: 8}, batch: 32", "job.interleave", ", interleave: 4}"),
        (
            "model: mixtral-8x7b, parallel: {tensor: 8, expert: 4}",
            "scale_up.size of 32",
            "}\nscale_up: {size: 32}",
        ),
    ],
)
def test_advice_names_a_setting_that_removes_the_need_for_it(cli, tmp_path, job, advice, repair):
    cluster = "gpus: {count: 32, kind: b200}\nscale_out: {bandwidth: 100 Gb/s}\nruns: 2\n"
    for ending in ("}", repair):
        (tmp_path / "c.yaml").write_text(f"{cluster}job: {{{job}{ending}")
        assert (advice in cli("run", "c.yaml", "--no-report").out) == (ending == "}")
