import json

import pytest

import lightloom
from lightloom.spec.catalogue.gpu_prices import gpu_price
from lightloom.spec.catalogue.parts import GPUS
from lightloom.spec.costs import CostTerms
from lightloom.study.ownership import Holdings, usd_per_hour

SMALL = {"job": {"model": "llama-3.1-8b", "parallel": {"tensor": 2}}, "gpus": {"count": 64}, "runs": 4}
BOUGHT = ("gpus", "spares", "lasers", "network")


def test_without_interest_the_purchase_is_spread_evenly():
    hourly = usd_per_hour(Holdings(100, 10, 1000, 0, 20_000, 0, 200), CostTerms(years=2, interest=0))
    paid = [hourly[item] * 2 * 8760 for item in BOUGHT]
    assert paid == pytest.approx([100_000, 10 * (1000 + 200 + 100), 200 * 50, 20_000])


def test_every_gpu_has_a_price():
    assert all(gpu_price(name)[0] > 1000 for name in GPUS)


def test_training_takes_the_tokens_over_those_kept():
    result = lightloom.run(SMALL | {"job": SMALL["job"] | {"tokens": "15e12"}}).to_dict()
    design = result["fabrics"]["design"]
    hours = 15e12 / design["policies"]["reactive"]["tokens_per_s"] / 3600
    assert design["days_to_train"] == pytest.approx(hours / 24)
    assert design["usd_to_train"] == pytest.approx(hours * sum(design["usd_per_hour"].values()))
    assert design["usd_to_train"] == pytest.approx(15e6 * design["usd_per_million_tokens"])


def test_a_job_that_keeps_nothing_has_no_price_in_the_json():
    stuck = SMALL | {"gpus": {"count": 64, "spare_servers": 0}, "faults": {"mtbf": {"server": "1 day"}}}
    result = lightloom.run(stuck).to_dict()
    assert (
        json.loads(json.dumps(result, allow_nan=False))["fabrics"]["design"]["usd_per_million_tokens"] is None
    )


def test_spares_are_billed():
    few, many = (lightloom.run(SMALL | {"gpus": {"count": 64, "spare_servers": n}}).design for n in (4, 12))
    assert many.capital_usd["spares"] == pytest.approx(1.5 * (many.capital_usd["gpus"] + many.cost_usd))
    assert many.usd_per_million_tokens() > 1.4 * few.usd_per_million_tokens()
