"""What the pages say and draw, without a browser."""

import re

import pytest

import lightloom
from lightloom.report.collectives.plan import plan_page
from lightloom.report.colours import colour
from lightloom.report.document import Cards, Chart, Table
from lightloom.report.simulation.bars import WAITING, rank_bars
from lightloom.report.simulation.page import simulation_page
from lightloom.report.study.charts import timeline_charts
from lightloom.report.study.fabric import level_cards, map_blocks

RING = {"algorithm": "ring", "nodes": 8, "size": "64MiB", "sync": "rank", "timeline": True}


def of_kind(kind, blocks):
    return [block for block in blocks if isinstance(block, kind)]


def bottlenecks(found):
    table = next(table for table in of_kind(Table, simulation_page(found)) if "Bottleneck" in table.header)
    return [(row[0], row[3]) for row in table.rows]


@pytest.fixture(scope="module")
def experts():
    """Its first stage has only dense layers."""
    model = {"hidden_size": 512, "num_hidden_layers": 4, "num_attention_heads": 8, "intermediate_size": 2048}
    model |= {"vocab_size": 999, "n_routed_experts": 8, "num_experts_per_tok": 2}
    model |= {"moe_intermediate_size": 512, "first_k_dense_replace": 2}
    job = {"model": model, "parallel": {"expert": 4, "pipeline": 2}}
    return lightloom.run({"job": job, "gpus": {"count": 32}, "scale_out": {"pod": 16}, "runs": 2}).design


def test_the_timeline_shows_the_experts_and_says_how_much_it_leaves_out(experts):
    blocks = list(timeline_charts(experts))
    assert "expert all-to-all" in [trace["name"] for trace in of_kind(Chart, blocks)[1].traces]
    assert re.match(r"Below is .+ of the .+ iteration, on one GPU of stage 1", of_kind(str, blocks)[0])


def test_the_map_has_every_domain_and_each_level_its_traffic(experts):
    (pods,) = of_kind(Cards, map_blocks(experts.job))
    tiles = [[shape.text for shape in card.drawing.shapes] for card in pods.cards]
    assert tiles == [
        ["Domain 0: ranks 0 to 7, stage 0", "Domain 1: ranks 8 to 15, stage 0"],
        ["Domain 2: ranks 16 to 23, stage 1", "Domain 3: ranks 24 to 31, stage 1"],
    ]
    uplinks, _, ports = (" ".join(card.lines) for card in level_cards(experts).cards)
    assert "hand-off" in uplinks and "expert all-to-all" in ports and "expert all-to-all" not in uplinks


def test_a_plan_numbers_its_steps_as_simulate_does_and_draws_each():
    plan = lightloom.plan("all-to-all", size="64MiB", nodes=12, ports=1, reconfig="1ns", algorithm="pairwise")
    (steps,) = of_kind(Cards, plan_page(plan))
    labels = {stage.label for stage in lightloom.simulate(plan).traffic.stages if stage.pattern}
    assert {card.title.lower() for card in steps.cards} == labels
    assert len({card.drawing.shapes[0].attributes["stroke"] for card in steps.cards}) == 11


def test_colours_do_not_repeat():
    assert len(set(map(colour, range(256)))) == 256


def test_links_that_tie_share_the_blame():
    found = lightloom.simulate("all-reduce", fabric="ring", **RING)
    assert {link for kind, link in bottlenecks(found) if kind == "transfer"} == {"0>1 and 7 alike"}


def test_an_outage_names_its_link_and_stalled_ranks_do_not_transfer():
    events = ["0.3ms down host3>switch0", "10ms up host3>switch0"]
    found = lightloom.simulate("all-reduce", fabric="fat-tree", events=events, reroute="0s", **RING)
    assert bottlenecks(found)[0] == ("outage", "host3>switch0 is down")
    midway = {bar.row: bar.kind for bar in rank_bars(found, 16) if bar.start_s < 5e-3 < bar.end_s}
    assert midway == {f"rank {rank}": "outage" if rank in (3, 4) else WAITING for rank in range(8)}


def test_run_sums_up_its_defaults_and_lists_them_when_asked(cli, tmp_path):
    (tmp_path / "small.yaml").write_text(
        "job: {model: llama-3.1-8b, parallel: {tensor: 2}}\ngpus: {count: 32}\nruns: 2"
    )
    short, full = (cli("run", "small.yaml", "--no-report", *more).out for more in ([], ["--defaults"]))
    assert "costs.electricity" in full and "costs.electricity" not in short
    assert "a million" in short.splitlines()[1] and "--defaults" in short
