"""What follows from an action, and what speaks against it, as the experiment stands now."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from django.utils import dateformat, timezone

from experiments.models import Experiment
from experiments.models.reports import Schedule
from experiments.results import display
from experiments.results.headlines import State, experiment_state, finding_of
from experiments.results.latest import current_results
from experiments.stats.results import Results
from experiments.wording import listed, plural

Status = Experiment.Status


@dataclass(frozen=True)
class Notice:
    lead: str
    text: str
    tone: str = ""


def consequences_of(action: str, experiment: Experiment) -> list[Notice]:
    if action not in CONSEQUENCES:
        return []
    results = current_results(experiment)
    state = experiment_state(experiment, results)
    return [one for tell in CONSEQUENCES[action] for one in tell(experiment, results, state)]


def _ending(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    if state.rule:
        yield Notice("It is serving a rule,", f"until you confirm: {state.rule}.")
    elif experiment.chosen_arm:
        yield Notice(f"It is serving {experiment.chosen_arm},", "until you confirm.")
    else:
        yield Notice("The experiment ends,", "and cannot be resumed. Its results are kept.")
    if experiment.is_always_on:
        yield Notice("Traffic will no longer follow the best arm.", finding_of(state), "warn")
    elif state.is_decided:
        yield Notice("The verdict.", finding_of(state))
    elif experiment.chosen_arm:
        yield Notice("It ended with no verdict,", "so an arm that led may have been lucky.", "warn")
    else:
        text = f"so an arm that leads now may only be lucky. {finding_of(state)}"
        yield Notice("There is no verdict yet,", text, "warn")


def _harm(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    for arm in experiment.arms.all():
        harms = [
            f"the guardrail {one.metric.name}"
            for one in results.guardrails
            if arm.key in one.harmed
        ]
        harms += [
            f"units whose {one.attribute} is “{one.value}”"
            for one in results.segments
            if arm.key in one.harmed
        ]
        if harms and not arm.retired_at:
            yield Notice(f"{arm} does harm", f"to {', and to '.join(harms)}.", "bad")


def _rolled_back(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    in_rule = {line["arm"] for line in experiment.rule}
    for arm in experiment.arms.all():
        if arm.rolled_back_at and arm != experiment.chosen_arm and arm.key not in in_rule:
            day = dateformat.format(timezone.localtime(arm.rolled_back_at), "j M Y")
            text = f"by {arm.rolled_back_by} on {day}. Find out why before you ship it again."
            yield Notice(f"{arm} was shipped, then rolled back", text, "bad")


def _may_end(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    """For an action that is followed by an update, or that lets updates decide again."""
    if experiment.is_always_on:
        return
    if state.ask_first:
        yield Notice("Nothing ships without you.", "A verdict will wait for your decision.")
        return
    if experiment.days_running(timezone.now()) < experiment.min_days:
        return
    text = (
        "It is past its minimum days, so an update that reaches a verdict ships that arm to "
        "everyone and ends the experiment, without asking."
    )
    if state.ships_unasked:
        text += f" The verdict now: {finding_of(state)}"
    elif any(arm.lift_interval for arm in results.arms):
        leader = max(results.arms, key=lambda arm: arm.chance_best)
        text += f" {leader.name} leads: its chance of being best is "
        text += f"{display.chance(leader.chance_best)}."
    text += " To see the verdict first, turn on “Ask me before shipping” in Settings."
    yield Notice("This may ship an arm and end the experiment.", text, "warn")


def _update_follows(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    if experiment.status == Status.PAUSED:
        yield Notice("It stays paused.", "Everyone gets the control until you resume.")
    else:
        yield Notice("An update runs at once.", "It retires any arm that is shown to do harm.")
        yield from _pool_is_split(experiment)
        yield from _may_end(experiment, results, state)


def _resuming(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    if experiment.status == Status.PAUSED and state.enrolment_closed:
        text = "New units still get the control. Resume once more to let them in."
        yield Notice("Enrolment stays closed.", text, "warn")
    else:
        yield Notice("New units enter again,", "and are shared among the arms.")
    yield from _may_end(experiment, results, state)


def _new_arm(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    if experiment.status == Status.PAUSED:
        yield Notice("It stays paused.", "The arm gets no units until you resume.", "warn")
    if state.is_decided:
        text = f"while the new arm is tested, if time is left. It is now: {finding_of(state)}"
        yield Notice("The verdict is withdrawn", text, "warn")


def _deleting(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    if lost := describe_lost_schedules(experiment.schedules.all()):
        yield Notice("Reports stop.", lost, "warn")


def describe_lost_schedules(schedules: Iterable[Schedule]) -> str:
    names = listed(schedule.name for schedule in schedules)
    return names and f"A schedule that reports on nothing else is deleted too: {names}."


def _pool_is_fixed(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    if experiment.is_pool:
        count = plural(len(experiment.members), "member")
        yield Notice(f"Its pool has {count},", "and cannot change once it has started.")


def _updating(experiment: Experiment, results: Results, state: State) -> Iterator[Notice]:
    """Update now asks first only if there is something here to tell."""
    if experiment.status == Status.PAUSED:
        return
    yield from _pool_is_split(experiment)
    if not state.ask_first:
        yield from _may_end(experiment, results, state)


def _pool_is_split(experiment: Experiment) -> Iterator[Notice]:
    if experiment.is_pool and experiment.status == Status.RUNNING:
        text = "This period ends now, and members may move to another arm."
        yield Notice("The pool is split afresh.", text, "warn")


CONSEQUENCES: dict[str, list[Callable[[Experiment, Results, State], Iterator[Notice]]]] = {
    "ship": [_ending, _harm, _rolled_back],
    "ship_rule": [_ending, _harm, _rolled_back],
    "roll_back": [_ending],
    "resume": [_resuming],
    "add_arm": [_new_arm],
    "retire": [_update_follows],
    "delete": [_deleting],
    "dismiss": [_update_follows],
    "rule": [_update_follows],
    "update": [_updating],
    "start": [_pool_is_fixed],
}
