"""Running an experiment on a real network: the namespace lab, gNMI switches or the user's programs."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from lightloom.base.errors import InputError, choose
from lightloom.chaos.probes import usual_limits
from lightloom.chaos.real.lab import lab_rig
from lightloom.chaos.real.readings import observed
from lightloom.chaos.real.rig import Rig
from lightloom.chaos.real.run import LiveRun
from lightloom.chaos.verdict import Event, Observed, Verdict, judge
from lightloom.spec.experiment import Experiment
from lightloom.spec.section import spelled

TARGETS = ("lab", "gnmi", "command")
_OWN_PROBES = ("faults_injected", "aborts", "left_changed")


def run_on_target(
    experiment: Experiment, target: str, seed: int = 0, *, apply: bool | None = None
) -> Verdict:
    """Unless `apply` says otherwise, the lab is run and real devices get a dry run."""
    target = choose("--target", target, TARGETS)
    content = spelled(experiment.targets, TARGETS, "targets").get(target)
    experiment = replace(experiment, limits={**experiment.limits, **usual_limits(_OWN_PROBES)})
    with ExitStack() as stack:
        if target == "lab":
            rig = lab_rig(experiment, content, seed)
        else:
            from lightloom.chaos.real.devices import command_rig, gnmi_rig  # with the slow cabling readers

            make = partial(gnmi_rig, stack=stack) if target == "gnmi" else command_rig
            rig = make(experiment, content, seed)
        needless = experiment.unlisted.difference(rig.probes)  # nobody asked, and there is no job to measure
        experiment = replace(
            experiment, limits={n: x for n, x in experiment.limits.items() if n not in needless}
        )
        if not rig.steps:
            skipped = [Event(each.start_s, "fault", f"{each.kind} is not run") for each in experiment.faults]
            return judge(experiment, Observed(readings={}, events=skipped, notes=rig.unproduced), target)
        apply = target == "lab" if apply is None else apply
        seen = _run(experiment, rig) if apply else _dry_run(rig, target)
    notes = list(rig.unproduced)
    if unmeasured := [probe for probe in experiment.limits if probe not in (*rig.probes, *_OWN_PROBES)]:
        notes.append(f"Not run, since this target has no way to measure them: {', '.join(unmeasured)}.")
    return judge(experiment, replace(seen, notes=[*notes, *rig.notes, *seen.notes]), target)


def _dry_run(rig: Rig, target: str) -> Observed:
    how = "Leave out --dry-run" if target == "lab" else "Add --apply"
    return Observed(
        readings={},
        events=[Event(step.at_s, "fault", f"would {step.text}") for step in rig.steps],
        notes=[f"This was a dry run: nothing was contacted or changed. {how} to take these steps."],
    )


def _run(experiment: Experiment, rig: Rig) -> Observed:
    with rig.journal:
        if rig.journal.pending:
            raise InputError(
                f"{rig.journal.path}: an earlier rollback is unfinished. Run: lightloom chaos recover"
            )
        run = LiveRun(experiment, rig)
        run.play()
    return observed(run)
