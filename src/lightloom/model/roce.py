"""How a RoCE fabric's switches and hosts are set up. The defaults are stock values, or assumptions."""

import math
from dataclasses import dataclass

ROCE_DSCP, BULK_DSCP, NOTIFY_DSCP = 26, 0, 48  # priorities 3, 0 and 6


@dataclass(frozen=True, slots=True, kw_only=True)
class Roce:
    """formats/roce_keys.py maps each key of a `roce:` section to its field."""

    nic_ports: int = 1  # more than one is a LAG
    connections: int = 4  # queue pairs between two ranks
    mtu_bytes: float = 4096
    window_bytes: float = 2**22  # that a queue pair may leave unacknowledged
    ack_every: int = 16  # packets
    reorder: bool = False  # the receiver accepts packets out of order

    ack_exponent: int = 20  # NCCL_IB_TIMEOUT
    retries: int = 7
    collective_timeout_s: float = 600.0
    tcp_timeout_s: float = 60.0

    trust_dscp: bool = True
    scheduler: str = "round-robin"
    buffer_bytes: float = 2**25  # shared by a switch's ports, without headroom
    lossy_alpha: float = 1.0  # a lossy queue may hold this many times what is free
    pfc: bool = True
    xoff_bytes: float = 2**20
    headroom_bytes: float | None = None  # None is what the link's rate and length need
    ecn: bool = True
    ecn_min_bytes: float | None = None  # None is 100 kB for each 25 Gb/s
    ecn_max_bytes: float | None = None  # None is four times the minimum
    ecn_chance: float = 0.2
    dcqcn: str = "paper"

    watchdog: str = "off"
    watchdog_detect_s: float = 0.4
    watchdog_restore_s: float = 0.4
    watchdog_poll_s: float = 0.4

    hold_down_s: float = 0.0
    hold_up_s: float = 0.0
    damping: bool = False
    flap_penalty: float = 1000.0
    suppress_threshold: float = 1600.0
    reuse_threshold: float = 1200.0
    half_life_s: float = 15.0
    max_suppress_s: float = 30.0

    routing: str = "ecmp"
    repair_s: float = 0.01  # from a port's going down to its leaving the local ECMP group or LAG
    converge_s: float = 0.13  # to the other switches' knowing
    rejoin_s: float = 1.5  # from a port's coming up to its carrying traffic
    bfd_s: float = math.inf  # interval times multiplier
    bgp_hold_s: float = 180.0
    lacp_s: float = 90.0

    margin_db: float = 3.0
    telemetry_poll_s: float = 60.0
    alert: str = "off"
    alert_ber: float = 1e-5
    isolate: bool = False  # an alert takes the link out of routing
    probe_interval_s: float = math.inf  # of end-to-end probes, which locate and isolate silent loss

    storage_paths: int = 1
    keep_alive_s: float = 5.0
    reconnect_s: float = 10.0
    controller_loss_s: float = 600.0
    fast_fail_s: float = math.inf
    io_timeout_s: float = 30.0

    given: frozenset[str] = frozenset()  # keys that were stated; the others are assumed
