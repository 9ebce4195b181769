"""The `costs:` section of a cluster file."""

from lightloom.spec.section import Section, key
from lightloom.spec.values import SHARE, number

_TERMS = "SemiAnalysis's ownership model for a large GPU cloud, second-hand"


class CostTerms(Section):
    years: float = key(number(0.1, 50, "years"), 6.0, "Over which the hardware is paid off.", source=_TERMS)
    interest: float = key(SHARE, 0.1025, "The yearly cost of capital.", source=_TERMS)
    electricity: float = key(number(0, 10, "$", "${:.3g}"), 0.087, "Dollars a kWh.", source=_TERMS)
    pue: float = key(number(1, 5), 1.35, "The site's power over the hardware's.", source=_TERMS)
    draw: float = key(SHARE, 0.8, "The mean share of its rated power that hardware draws.", source=_TERMS)
    space: float = key(
        number(0, 1e5, "$", "${:,.0f}"), 150.0, "Dollars a month for a rated kW.", source=_TERMS
    )
    support: float = key(number(0, 1e5, "$", "${:,.2f}"), 21.25, "Dollars a month for a GPU.", source=_TERMS)
    laser: float = key(number(0, 1e6, "$", "${:,.0f}"), 50.0, "Dollars for one laser of co-packaged optics.")
    laser_reach: float = key(
        number(0, 1e6, "$", "${:,.0f}"), 10.0, "Dollars for each further domain that a spare laser can serve."
    )
    visit: float = key(
        number(0, 1e6, "$", "${:,.0f}"), 150.0, "Dollars for a technician's visit to one part."
    )
