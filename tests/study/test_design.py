"""`design`: the search for a fabric and a layout together."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from benchmarks.design import least_usd, small_problem
from lightloom import InputError, design, run
from lightloom.options.design import DesignOptions
from lightloom.study.design.doubt import contest
from lightloom.study.design.problem import read_problem

JOB = {"model": "llama-3.1-8b", "batch": 64, "schedule": "1f1b", "interleave": 1, "zero": 1, "micro_batch": 1}
TREE = {"topology": "clos", "planes": 1, "link": "pluggable", "pod": 4096}
QUICK = {
    "job": JOB,
    "scale_up": {"topology": "switched", "size": 8},
    "scale_out": TREE,
    "runs": 10,
    "days": 10,
}


@pytest.fixture(scope="module")
def found():
    stated = {
        "job": JOB,
        "gpus": {"count": 32},
        "scale_up": {"topology": "switched", "size": 8},
        "runs": 10,
        "days": 10,
    }
    return design(stated, effort=0.1, workers=1)


def test_run_gives_the_figures_of_every_design(found):
    rows = json.loads(json.dumps(found.to_dict(), allow_nan=False))["designs"]
    assert len({row["family"] for row in rows}) == len(rows) == 6
    assert [row["usd_per_million_tokens"] for row in rows] == sorted(
        row["usd_per_million_tokens"] for row in rows
    )
    assert sum(row["wins"] for row in rows) == pytest.approx(1)
    for row in (rows[0], rows[-1]):
        study = run(row["cluster"])
        assert study.buildable
        assert study.design.usd_per_million_tokens() == pytest.approx(
            row["usd_per_million_tokens"], rel=1e-12
        )
        assert row["cluster"]["job"].items() >= JOB.items()


def test_parts_that_nobody_sells_are_marked_and_left_out_of_the_second_table(found):
    for each in found.designs:
        out = each.cluster["scale_out"]
        unproven = out["link"] != "pluggable" or out.get("switch") in ("silicon-photonic", "tunable-laser")
        assert bool(each.caveats) == unproven
    assert found.without_caveats.designs and not any(each.caveats for each in found.without_caveats.designs)
    assert found.without_caveats.designs[0].score >= found.best.score


def test_a_turning_price_is_where_run_finds_two_designs_equal(found):
    """The tree's GPUs are quoted so much cheaper that it only just loses."""
    named = {each.family: each for each in found.without_caveats.designs}
    circuits, tree = named["photonic-rails"], named["clos"]
    problem, quote_usd = read_problem(DesignOptions(tree.cluster)), tree.holdings.gpu_usd
    while tree.score > 1.012 * circuits.score:
        quote_usd -= 50
        held = tree.holdings._replace(gpu_usd=quote_usd)
        tree = replace(tree, holdings=held, score=problem.score(1 / tree.tokens_per_s, held))
    close = contest(problem, [tree, circuits])
    assert close.standings[1].ties and 0.5 < close.standings[0].wins < 0.9
    turn = next(turn for turn in close.turns if turn.assumption == "price of packet switches")

    def usd(each):
        content = json.loads(json.dumps(each.cluster))
        content["gpus"]["price"] = each.holdings.gpu_usd
        for line in (line for line in each.parts if line.part == "electrical switch ports"):
            price = turn.factor * line.price_usd / line.count
            content[line.tier.replace("-", "_")]["prices"] = {"electrical_port": price}
        return run(content).design.usd_per_million_tokens()

    assert turn.winner == "clos" and usd(tree) == pytest.approx(usd(circuits), rel=5e-4)


def test_the_winner_is_the_best_of_a_full_evaluation():
    content = small_problem(0)
    assert design(content, workers=1).best.usd_per_million_tokens <= 1.005 * least_usd(content)[0]


@pytest.mark.parametrize(("limit", "used"), [({"budget": "$2M"}, "capital"), ({"power": "90 kW"}, "power")])
def test_a_limit_sets_the_size(limit, used):
    best = design(QUICK, objective="speed", workers=1, **limit).to_dict()["designs"][0]
    share = sum(best["capital_usd"].values()) / 2e6 if used == "capital" else best["power_w"] / 90e3
    assert 0.7 < share <= 1


def test_two_jobs_share_one_fabric_and_each_gets_a_file(cli):
    Path("a.yaml").write_text(yaml.safe_dump(QUICK | {"gpus": {"count": 64}}))
    Path("b.yaml").write_text(yaml.safe_dump({"job": JOB | {"model": "mixtral-8x7b"}}))
    best = cli("design", "a.yaml", "b.yaml", "--out", "best.yaml", "--json").json["designs"][0]
    files = [yaml.safe_load(Path(name).read_text()) for name in ("best.yaml", "best-2.yaml")]
    assert files[0] | {"job": None} == files[1] | {"job": None}
    assert files[0]["job"]["parallel"] != files[1]["job"]["parallel"]
    again = [
        cli("run", name, "--json").json["policies"]["reactive"]["tokens_per_s"]
        for name in ("best.yaml", "best-2.yaml")
    ]
    assert best["tokens_per_s"] == pytest.approx(2 / (1 / again[0] + 1 / again[1]))
    assert "Best: clos" in cli("design", "a.yaml", "--out", "best.yaml").out
    assert cli("design", "a.yaml", "--out", "a.yaml").refusal
    Path("b.yaml").write_text(yaml.safe_dump({"job": JOB, "gpus": {"count": 32}}))
    assert "b.yaml: gpus.count: is 32 here and 64" in cli("design", "a.yaml", "b.yaml").refusal


def test_a_measured_run_takes_nothing_from_the_search():
    layout = {"parallel": {"tensor": 2}, "gpus": {"count": 16}, "step": "9 s"}
    stated = QUICK | {"job": JOB | {"measured": layout}, "gpus": {"count": 32}}
    stated["scale_out"] = {"topology": "clos", "link": "pluggable", "planes": 1}
    chosen = design(stated, effort=0.1, workers=1).best.cluster
    own = {"job": JOB | {"parallel": {"tensor": 2}, "measured": {"step": "9 s"}}, "gpus": {"count": 16}}
    assert run(chosen).cluster.compute_scale == pytest.approx(run(stated | own).cluster.compute_scale)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"budget": 1000}, r"--budget: \$1,000 is short: 8 GPUs"),
        ({"gpus": {"count": 64}}, {"power": "10kW"}, "--power: 10 kW is short: 64 GPUs"),
        ({"job": {"model": "llama-3.1-405b"}}, {"budget": "1M"}, "--budget is short of .*GPU memory"),
        ({"job": {"model": "llama-3.1-405b"}, "gpus": {"count": 16}}, {}, "GPU memory is short"),
        ({}, {}, "gpus.count: is missing"),
        ({}, {"budget": "lots"}, "--budget: 'lots' cannot be used"),
        ({"gpus": {"count": 64}}, {"objective": "fun"}, "--objective"),
        ({"gpus": {"count": 64}, "scale_out": {"topology": "blob"}}, {}, "scale_out.topology"),
        ({"job": {"trace": "a.json"}, "gpus": {"count": 64}}, {}, "job.trace: fixes the layout"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(InputError, match=message):
        design(QUICK | changes, workers=1, **options)
