from dataclasses import replace

import numpy as np
import pytest

from lightloom.model.fault_events import FaultEvents
from lightloom.model.faults import Inventory, Parts
from lightloom.sim.campaign import Recovery
from lightloom.sim.campaign.policies import Variant, play_variants
from lightloom.sim.campaign.pools import PoolDesign, Prices, best_design, laser_losses
from lightloom.sim.campaign.simulate import new_trial
from lightloom.spec.faults import FaultSettings
from lightloom.spec.recovery import Checkpoint
from tests.sim.slowdowns import shared_slowdown

LASERS = Parts("lasers", "laser", 8192, domains=64, slowdown=shared_slowdown(0.1, 128), servers_lost=4)
PRICES = Prices(visit_s=100, spare_share=1e-6, reach_share=2e-7)


def trial(prices=PRICES, **lasers):
    settings = FaultSettings.read({"mtbf": {"laser": "150 days"}, "lasers": lasers})
    fleet, recovery = Inventory(256, parts=(LASERS,)), Recovery(Checkpoint(30, 300, 1800))
    return replace(new_trial(fleet, recovery, settings, days=30, runs=4, seed=3), prices=prices)


def test_placement_deals_a_power_feed_to_four_pools():
    faults = FaultEvents.of([1.0, 2.0], 9.0, [512 + 192, 77], amount=[64, 1])
    placed = PoolDesign(8, spread=4).placed(faults, LASERS, 8)
    assert np.bincount(placed.part // 128, placed.amount).tolist() == [1, 0, 0, 0, 16, 16, 16, 16]
    assert len(set(placed.part)) == 9


@pytest.mark.parametrize("design", [PoolDesign(8), PoolDesign(16, spread=4), PoolDesign(30, 2, 2)])
def test_the_coverage_bound_is_the_share_of_time_with_enough_spares(design):
    one = trial(common_share=0.4)
    rated, covered = one.sources.lasers, []
    parts = design.pooled(LASERS)
    for run in range(60):
        faults = design.placed(rated.draw(3, run, one.span_s), LASERS, 8)
        for moment_s in (0, one.span_s / 2, one.span_s - 1):
            down = faults.at(moment_s)
            covered += list(
                np.bincount(down.part // parts.per_domain, down.amount, parts.domains) <= design.spares
            )
    bound = laser_losses(design, np.array([design.spares]), rated, one.settings.lasers).coverage[0]
    assert 1 - np.mean(covered) == pytest.approx(1 - bound, rel=0.3)


def test_no_other_size_keeps_more_for_the_money():
    one = trial()
    best = best_design(one.sources.lasers, one.settings, PRICES, one.interruption_s, places=False)
    others = [
        replace(best, spares=best.spares // 2),
        replace(best, spares=best.spares * 2),
        replace(best, standby=0),
    ]
    played = play_variants(one, [Variant("window", pools=design) for design in (best, *others)])[0]
    chosen, *rivals = (outcome.at_equal_cost().goodput for outcome in played.values())
    assert chosen > max(rivals)


def test_spreading_pays_where_pools_cannot_be_shared():
    one = trial(PRICES._replace(reach_share=1.0), common_share=0.3, max_spare_share=0.2)
    tuned, placed = play_variants(one, [Variant("window", pools=how) for how in ("tuned", "placed")])[
        0
    ].values()
    assert (tuned.pools.spread, placed.pools.spread) == (1, 4)
    assert placed.pools.coverage > tuned.pools.coverage
    assert placed.at_equal_cost().goodput > tuned.at_equal_cost().goodput


def test_spares_and_their_wear_are_paid_for():
    (outcome,) = play_variants(trial(), [Variant("window", pools=PoolDesign(40, 2, standby=1))])[0].values()
    assert outcome.extra_cost == pytest.approx(32 * 40 * 1.2e-6 - 64 * 8 * 1e-6 + 32 * 100 / (150 * 86400))
