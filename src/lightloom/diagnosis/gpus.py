"""A GPU that fails stops its rank in the middle of a collective, which looks like a fault of the network."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from lightloom.diagnosis.ranks import JobRanks
from lightloom.diagnosis.result import LIKELY, POSSIBLE, STRONG, Clues, Suspect, listed
from lightloom.formats.jobs.kernel_log import HARDWARE, GpuError


def gpu_clues(errors: Iterable[GpuError], job: JobRanks, others: Sequence[Suspect]) -> Clues:
    """A kernel's log reaches back past the job, so an error weighs most where other evidence points too."""
    clues, failed, aside = Clues(), defaultdict(list), []
    hosts = set(job.hosts.values()) if len(job.hosts) == job.size else set()
    blamed = [suspect for suspect in others if suspect.weight >= LIKELY]
    for host, xid in sorted(errors):
        if xid in HARDWARE:
            failed[host].append(f"Its kernel's log has Xid {xid}, {HARDWARE[xid]}.")
        else:
            aside.append(f"{xid} on {host}")
    for host, evidence in failed.items():
        if any(host in suspect.devices for suspect in blamed):
            weight = STRONG
        else:
            weight = POSSIBLE if blamed or (hosts and host not in hosts) else LIKELY
            evidence.append("Check that it is from the time of this job.")
        clues.suspects.append(Suspect(host, "host", weight, tuple(evidence), (host,), in_network=False))
    if aside:
        clues.notes.append(f"These Xids are not known to be faults of the hardware: {listed(aside)}.")
    return clues
