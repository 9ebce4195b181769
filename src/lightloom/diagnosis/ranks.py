"""Who waits for whom. The waits end at a rank that never came, a mismatch, a cycle or the network."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from statistics import median

from lightloom.base.units import format_count, format_time
from lightloom.diagnosis.evidence import Evidence
from lightloom.diagnosis.result import LIKELY, POSSIBLE, STRONG, WEAK, Clues, Suspect, listed_ranks
from lightloom.formats.jobs.flight_recorder import Progress, RecordedCall
from lightloom.formats.jobs.nccl_log import JobLogs, Process

_DEFAULT_GROUP = "0"
_LATE_S, _LATE_SHARE, _FEWEST_CALLS = 0.05, 0.1, 4  # Assumptions about what makes a straggler.
_CRASH, _RANKS_OF_A_HOST = 0.95, 8

Meeting = tuple[str, int, int]  # A group, a collective's number and -1; or a group, -1 and a rank that sends.


class JobRanks:
    """The ranks, their hosts, and how far each got. A dump is preferred to the watchdog's lines."""

    def __init__(self, evidence: Evidence, ranks: int | None) -> None:
        logs = evidence.logs
        self.progress = evidence.dumps or dict(_logged_progress(logs))
        self.has_dumps = bool(evidence.dumps)
        self.declared: dict[str, tuple[int, ...]] = {}
        self.seen: dict[str, set[int]] = defaultdict(set)
        for rank, own in self.progress.items():
            self.declared |= own.members
            for group in (*own.finished, *([own.waits_in.group] if own.waits_in else [])):
                self.seen[group].add(rank)
        self.rank_of = {} if evidence.tests and not self.progress else _global_ranks(logs)
        self.hosts = {rank: process.host for process, rank in self.rank_of.items()} | logs.hosts
        self.crashes = {
            self.rank_of.get(who, who) if isinstance(who, Process) else who: why
            for who, why in logs.crashes.items()
        }
        self.cut_off = {self.rank_of.get(process, process) for process in logs.cut_off}
        # What a rank raises once the watchdog or a lost connection has aborted its collective is no cause.
        aborted = {*logs.timed_out, *self.cut_off}
        self.crashes = {who: why for who, why in self.crashes.items() if who not in aborted}
        self.let_down = {
            self.rank_of.get(who, -1) if isinstance(who, Process) else who for who in logs.let_down
        } - {-1}
        named = [*self.progress, *self.hosts, *self.let_down, *map(max, self.declared.values())]
        named += [logs.ranks[process][0] - 1 for process in self.rank_of]
        self.size_is_known = bool(ranks or self.rank_of or {"", _DEFAULT_GROUP} & self.declared.keys())
        self.size = max(ranks or 0, max(named, default=-1) + 1)
        self.declared.setdefault(_DEFAULT_GROUP, tuple(range(self.size)))
        self.silent = set(range(self.size)) - self.progress.keys() if self.progress else set()

    @cached_property
    def idle(self) -> set[int]:
        return {rank for rank, own in self.progress.items() if not own.waits_in} - self.let_down

    def members(self, group: str) -> set[int]:
        return self.seen[group].union(self.declared.get(group, ()))

    def suspects(self, ranks: Iterable[int], weight: float, text: str) -> Iterator[Suspect]:
        for rank in sorted(ranks):
            host = (self.hosts[rank],) if rank in self.hosts else ()
            evidence = (text, *(f"It runs on {name}." for name in host))
            yield Suspect(f"rank {rank}", "rank", weight, evidence, host, in_network=False)


def rank_clues(job: JobRanks) -> Clues:
    clues = Clues()
    _add_crashes(job, clues)
    waiters, awaited = _waits(job)
    clues.waiting = job.let_down.union(*waiters.values())
    place = {rank: meeting for meeting, ranks in waiters.items() for rank in ranks}
    groups = {call.group for own in job.progress.values() if (call := own.waits_in or own.last)}
    mismatched = {group for group in sorted(groups) if _add_mismatch(job, group, clues)}
    accounted = {*place, *(who for who in job.crashes if isinstance(who, int))}
    stalled: dict[str, list[set[int]]] = defaultdict(list)
    for meeting, ranks in sorted(waiters.items(), key=lambda item: -len(item[1])):
        if meeting[0] in mismatched:
            continue
        if not awaited[meeting]:
            stalled[meeting[0]].append(ranks)
        absent = awaited[meeting] - accounted
        _add_absent(job, ranks, absent, clues)
        accounted |= absent
    if stalled:
        _add_stall(job, stalled, accounted, clues)
    if waiters and not clues.suspects and not clues.unexplained:
        _add_deadlock(job, waiters, awaited, place, clues)
    if not waiters and not clues.suspects:
        clues.suspects += _stragglers(job)
        clues.unexplained = bool(job.let_down)
        if job.let_down:
            clues.notes.append(f"In a call that the files do not show, {listed_ranks(job.let_down)} gave up.")
        elif job.progress:
            clues.notes.append(f"No collective is unfinished on {listed_ranks(job.progress)}.")
    blamed = {suspect.name for suspect in clues.suspects}
    clues.waiting = {rank for rank in clues.waiting if f"rank {rank}" not in blamed}
    return clues


def _logged_progress(logs: JobLogs) -> Iterator[tuple[int, Progress]]:
    """The line that names a collective does not name its group, but the one that counts collectives does."""
    groups_at = defaultdict(set)
    for counts in logs.counts.values():
        for group, (_, finished) in counts.items():
            groups_at[finished + 1].add(group)
    for rank in logs.timed_out.keys() | logs.counts.keys():
        counts, call = logs.counts.get(rank, {}), logs.timed_out.get(rank)
        own = Progress(finished={group: finished for group, (_, finished) in counts.items()})
        unfinished = [group for group, (called, finished) in counts.items() if called > finished]
        if call:
            fitting = (group for group in unfinished if counts[group][1] < call.number <= counts[group][0])
            # A rank may be ended before it prints its counts. Others at the same call then name the group.
            shared = groups_at[call.number] if not counts and len(groups_at[call.number]) == 1 else {""}
            own.waits_in = call = call._replace(group=next(fitting, call.group or min(shared)))
            if call.peer is None:
                own.calls[call.group], own.finished[call.group] = [call], call.number - 1
        elif unfinished:
            own.waits_in = RecordedCall(unfinished[0], own.finished[unfinished[0]] + 1, "collective")
        yield rank, own


def _global_ranks(logs: JobLogs) -> dict[Process, int]:
    """The largest communicator is the whole job, unless two processes have the same rank in one."""
    size = max((size for size, _ in logs.ranks.values()), default=0)
    found = {process: rank for process, (own, rank) in logs.ranks.items() if own == size}
    return found if len(set(found.values())) == len(found) else {}


def _waits(job: JobRanks) -> tuple[dict[Meeting, set[int]], dict[Meeting, set[int]]]:
    """The ranks that wait in each call, and those that have not reached it."""
    waiters: dict[Meeting, set[int]] = defaultdict(set)
    for rank, own in job.progress.items():
        if (call := own.waits_in or own.last) and rank not in job.crashes:
            waiters[(call.group, call.number, -1) if call.peer is None else (call.group, -1, rank)].add(rank)
    members = {group: job.members(group) for group, _, _ in waiters}
    awaited = {}
    for meeting, ranks in list(waiters.items()):
        group, number, _ = meeting
        if number < 0:
            awaited[meeting] = _awaited_peer(job, min(ranks))
            continue
        finished = {
            r: job.progress[r].finished.get(group, 0) if r in job.progress else 0 for r in members[group]
        }
        behind = {rank for rank, last in finished.items() if last < number} - ranks
        if not behind and group not in job.declared:
            behind = job.silent
        awaited[meeting] = behind
        if not behind or max(finished.values()) > number or any(_is_past(job, r, meeting) for r in finished):
            # The call could finish, so those of gloo's that are marked as finished really are.
            ranks -= {rank for rank in ranks if not job.progress[rank].waits_in and rank not in job.let_down}
        if not ranks:
            del waiters[meeting]
    return waiters, awaited


def _is_past(job: JobRanks, rank: int, meeting: Meeting) -> bool:
    call = job.progress[rank].waits_in if rank in job.progress else None
    return call is not None and call.group == meeting[0] and call.number > meeting[1]


def _peer(job: JobRanks, call: RecordedCall | None) -> int | None:
    members = job.declared.get(call.group, ()) if call else ()
    return members[call.peer] if call and call.peer is not None and 0 <= call.peer < len(members) else None


def _awaited_peer(job: JobRanks, rank: int) -> set[int]:
    call = job.progress[rank].waits_in
    if call is None or (peer := _peer(job, call)) is None:
        # The peer is not known, so it may be any member that is not itself waiting.
        group = call.group if call else ""
        return (job.idle if group == _DEFAULT_GROUP else job.idle & job.members(group)) or job.silent
    theirs = job.progress[peer].waits_in if peer in job.progress else None
    is_matched = theirs and _peer(job, theirs) == rank and theirs.name[:4] != call.name[:4]
    return set() if is_matched else {peer}


def _called(job: JobRanks, ranks: set[int]) -> str:
    own = job.progress[min(ranks)]
    call = own.waits_in or own.last
    assert call
    return f"{call.name} #{call.number}" + f" of group {call.group}" * bool(call.group)


def _add_crashes(job: JobRanks, clues: Clues) -> None:
    for who, why in job.crashes.items():
        text = f"It failed on its own: {why.rstrip('.')}."
        if isinstance(who, Process):
            clues.suspects.append(Suspect(who.host, "host", _CRASH, (text,), (who.host,), in_network=False))
        else:
            clues.suspects += job.suspects([who], _CRASH, text)


def _add_absent(job: JobRanks, waiters: set[int], absent: set[int], clues: Clues) -> None:
    # A rank that lost a connection ends before its watchdog reports, so its silence is explained.
    clues.unexplained |= bool(cut_off := absent & job.silent & job.cut_off)
    if not (absent := absent - cut_off):
        return
    is_sure = any(job.progress[rank].waits_in or rank in job.let_down for rank in waiters)
    where = f"{_called(job, waiters)}, which {listed_ranks(waiters)} called"
    doubt = " Gloo does not record whether that call failed, so give the logs too." * (not is_sure)
    idle, silent = absent - job.silent, absent & job.silent
    text = f"It never called {where}, and it shows no other unfinished call.{doubt}"
    # The watchdog reports on few of a rank's groups, so only a dump shows that the rank is idle in all.
    weight = POSSIBLE if not is_sure else STRONG if job.has_dumps else LIKELY
    clues.suspects += job.suspects(idle - job.let_down, weight, text)
    clues.unexplained |= bool(idle & job.let_down)
    if len(job.silent) > len(job.progress):
        # So many are missing that they were probably not collected.
        clues.unexplained |= is_sure and not idle
        if not is_sure and not idle:
            clues.waiting -= waiters
    else:
        text = f"It left no record of {where}. It died or froze, or its files were not collected.{doubt}"
        is_clear = is_sure and len(job.silent) <= max(_RANKS_OF_A_HOST, job.size / 16)
        clues.suspects += job.suspects(silent, WEAK if idle else LIKELY if is_clear else POSSIBLE, text)


def _add_stall(
    job: JobRanks, stalled: Mapping[str, list[set[int]]], accounted: set[int], clues: Clues
) -> None:
    """These calls lack no rank, as far as their groups' members are known."""
    clues.unexplained = True
    clues.undecided |= {
        job.hosts[rank] for group in stalled for rank in job.members(group) if rank in job.hosts
    }
    first, *others = (ranks for own in stalled.values() for ranks in own)
    called = _called(job, first) + f" and {format_count(len(others), 'other call')}" * bool(others)
    ranks = listed_ranks(first.union(*others))
    clues.notes.append(f"No known member is missing from {called}, yet {ranks} did not finish.")
    if stalled.keys() - job.declared.keys() and (idle := job.idle - accounted):
        text = f"It shows no unfinished call, and may belong to the group that waits in {called}."
        clues.suspects += job.suspects(idle, POSSIBLE, text)
    elif job.size_is_known:
        clues.notes[-1] += " That points to the network or a GPU."


def _add_mismatch(job: JobRanks, group: str, clues: Clues) -> bool:
    """Blame the minority at the first collective on which the group disagrees."""
    versions: dict[int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for rank in job.seen[group]:
        for call in job.progress[rank].calls.get(group, ()):
            versions[call.number][call.name + f" of {call.shape}" * bool(call.shape)].add(rank)
    number = min((number for number, own in versions.items() if len(own) > 1), default=None)
    if number is None:
        return False
    (usual, most), *others = sorted(versions[number].items(), key=lambda item: (-len(item[1]), item[0]))
    # Where the log names no group, the ranks may be in different ones.
    weight = STRONG if group else POSSIBLE
    clues.waiting |= most
    for version, ranks in others:
        text = f"As collective #{number}" + f" of group {group}" * bool(group)
        text += f", {listed_ranks(ranks)} called {version}, but {listed_ranks(most)} called {usual}."
        is_tie = len(ranks) == len(most)
        clues.suspects += job.suspects(
            ranks | most if is_tie else ranks, LIKELY if is_tie and group else weight, text
        )
    return True


def _add_deadlock(
    job: JobRanks,
    waiters: Mapping[Meeting, set[int]],
    awaited: Mapping[Meeting, set[int]],
    place: Mapping[int, Meeting],
    clues: Clues,
) -> None:
    """Every awaited rank waits too, so the waits lead into a cycle. Its smallest party is out of order."""
    path: dict[Meeting, None] = {}
    meeting = min(waiters)
    while meeting not in path:
        path[meeting] = None
        if not (onward := awaited[meeting] & place.keys()):
            return
        meeting = place[min(onward)]
    cycle = list(path)[list(path).index(meeting) :]
    fewest = min(len(waiters[meeting]) for meeting in cycle)
    odd = [meeting for meeting in cycle if len(waiters[meeting]) == fewest]
    parties = "; ".join(f"{listed_ranks(waiters[m])} in {_called(job, waiters[m])}" for m in cycle[:6])
    # Of a batch of sends and receives only the first is followed, so a cycle of them may be false.
    weight = POSSIBLE if any(number < 0 for _, number, _ in cycle) else STRONG if len(odd) == 1 else LIKELY
    text = f"Ranks wait for each other, having made their calls in different orders: {parties}."
    clues.suspects += job.suspects(set().union(*map(waiters.__getitem__, odd)), weight, text)


def _stragglers(job: JobRanks) -> Iterator[Suspect]:
    """A rank that is late for most of a group's collectives, unless it was itself kept waiting in another."""
    late: dict[int, tuple[float, str]] = {}
    kept_waiting: Counter[int] = Counter()
    for group, ranks in job.seen.items():
        times_s = {
            rank: {c.number: c.called_s for c in job.progress[rank].calls.get(group, ())} for rank in ranks
        }
        numbers = sorted(set.intersection(*map(set, times_s.values())))
        if len(numbers) < _FEWEST_CALLS:
            continue
        usual_s = [sorted(own[n] for own in times_s.values())[(len(ranks) - 1) // 2] for n in numbers]
        least_s = max(_LATE_S, _LATE_SHARE * (usual_s[-1] - usual_s[0]) / (len(numbers) - 1))
        delays_s = {
            r: median(own[n] - at_s for n, at_s in zip(numbers, usual_s, strict=True))
            for r, own in times_s.items()
        }
        if own_late := {rank: (delay_s, group) for rank, delay_s in delays_s.items() if delay_s > least_s}:
            late |= own_late
            kept_waiting.update(ranks - own_late.keys())
    for rank in late.keys() - kept_waiting.keys():
        text = (
            f"It calls the collectives of group {late[rank][1]} {format_time(late[rank][0])} after the others"
        )
        yield from job.suspects([rank], POSSIBLE, f"{text}, unless its host's clock is ahead by that much.")
