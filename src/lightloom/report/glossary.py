"""The manual's glossary. A page explains those of its terms that it uses."""

import re

from lightloom.report.document import Table

TERMS = {
    "BER": "Bit error ratio. The pre-FEC one is measured before errors are corrected.",
    "best static": "The best single topology for this traffic, set up once and never changed. In a study of "
    "a cluster it is cabled directly, so it pays for no optical switch.",
    "bubble": "The time that a pipeline stage waits for the other stages.",
    "circuit": "A light path through an optical switch. In a plan, one setting of a port on all the nodes.",
    "co-packaged": "Optics that sit beside the chip, lit by external lasers, in place of a pluggable module.",
    "collective": "An exchange among a group of GPUs, such as an all-reduce.",
    "critical path": "The chain of waits and transfers that set the finishing time.",
    "domain": "The GPUs that the scale-up network joins, such as a server or a rack.",
    "duplex": "Of circuits: every link has its reverse, as commodity optics need.",
    "ECMP": "Equal-cost multipath: a hash puts each flow on one of the shortest paths.",
    "every-step": "The plan that gives every step its own circuits, whatever the changes cost.",
    "fat tree": "A fabric of electrical packet switches. As a baseline, the one with the cheapest token.",
    "FEC": "Forward error correction, which repairs a link's bit errors up to a limit.",
    "flap": "A short outage of a link, which comes back by itself.",
    "goodput": "The share of the time that goes into training that is kept, after faults and checkpoints.",
    "leaf": "A packet switch that NICs plug into. Spines join the leaves.",
    "lower bound": "A time that no plan on this fabric can beat.",
    "MLU": "Maximum link utilisation: the load on the busiest link over its capacity. Lower is better.",
    "oversubscription": "The bandwidth into a pod or leaf from below, over that of its uplinks.",
    "Pareto front": "The designs that no other design beats on every count at once.",
    "PFC": "Priority flow control: a full switch port asks its sender to pause.",
    "pod": "The domains under one group of scale-out switches. Uplinks join the pods.",
    "predictive": "The policy that acts on telemetry before a part fails.",
    "rail": "The GPUs that have the same position in their servers, and the switches that join them.",
    "rank": "One GPU's process in a job, counted from 0.",
    "reactive": "The policy that acts only after a part has failed.",
    "re-lock": "The time that a receiver needs to carry data again after its circuit has changed.",
    "RoCE": "RDMA over Converged Ethernet, the transport that carries a job's traffic between NICs.",
    "scale-out": "The network between domains, which a GPU reaches through its NIC.",
    "scale-up": "The fast network within a domain, such as NVLink.",
    "twin": "The simulated copy of a fabric on which an experiment runs.",
}


def terms_in(text: str) -> Table:
    def is_used(term: str) -> bool:
        return bool(re.search(rf"\b{term.replace(' ', '[ -]')}s?\b", text, re.IGNORECASE))

    return Table(["Term", "Meaning"], [(term, meaning) for term, meaning in TERMS.items() if is_used(term)])
