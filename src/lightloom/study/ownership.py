"""What a cluster costs to own, as plain arithmetic on stated prices and counts."""

import math
from typing import NamedTuple

from lightloom.spec.costs import CostTerms

HOURS_A_MONTH = 730
IDLE_POWER_SHARE = 0.25


class Holdings(NamedTuple):
    """All that is bought. The network's figures are for the working GPUs."""

    gpus: int
    spare_gpus: int
    gpu_usd: float  # of one, with its share of the server
    gpu_w: float  # likewise
    network_usd: float
    network_w: float
    lasers: int = 0  # of co-packaged optics, with their spares
    laser_faults_per_s: float = 0.0  # each calls for a technician's visit

    @property
    def power_w(self) -> float:
        """Rated, with the spare servers idle."""
        return (self.gpus + IDLE_POWER_SHARE * self.spare_gpus) * self.gpu_w + self.network_w


def capital_usd(held: Holdings, terms: CostTerms) -> dict[str, float]:
    """The purchase, by item. A spare GPU needs as much network as a working one."""
    lasers_usd = held.lasers * terms.laser
    return {
        "gpus": held.gpus * held.gpu_usd,
        "spares": held.spare_gpus * (held.gpu_usd + (held.network_usd + lasers_usd) / held.gpus),
        "lasers": lasers_usd,
        "network": held.network_usd,
    }


def annuity(terms: CostTerms) -> float:
    """The share of a purchase that is paid each month."""
    rate, months = terms.interest / 12, 12 * terms.years
    return rate / -math.expm1(-months * math.log1p(rate)) if rate else 1 / months


def usd_per_hour(held: Holdings, terms: CostTerms) -> dict[str, float]:
    """By item. The purchase is paid off in equal monthly sums, and space is rented for the spares too."""
    rated_kw = (held.gpus + held.spare_gpus) * (held.gpu_w + held.network_w / held.gpus) / 1e3
    visits = held.laser_faults_per_s * 3600 * HOURS_A_MONTH
    monthly = {item: usd * annuity(terms) for item, usd in capital_usd(held, terms).items()} | {
        "energy": held.power_w / 1e3 * terms.draw * terms.pue * terms.electricity * HOURS_A_MONTH,
        "space": rated_kw * terms.space,
        "support": (held.gpus + held.spare_gpus) * terms.support + visits * terms.visit,
    }
    return {item: usd / HOURS_A_MONTH for item, usd in monthly.items()}


def usd_for(amount: float, per_s: float, hourly_usd: float) -> float:
    """The cost of so many tokens or iterations, of which `per_s` are kept each second."""
    return hourly_usd / 3600 * amount / per_s if per_s else math.inf
