"""What to say of an experiment's state, alike on pages and in reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from experiments.models import Arm, Experiment
from experiments.stats.results import Results, Verdict, VerdictKind

Status = Experiment.Status
VERDICT_LABELS = {
    "collecting": "No verdict",
    "winner": "Winner",
    "best_bet": "Best bet",
    "keep_control": "Keep the control",
    "inconclusive": "Inconclusive",
}
VERDICT_TONES = {"collecting": "info", "winner": "good", "best_bet": "good"}
AWAITING_UPDATE = "Collecting: the first results come with the next update."
LISTED_WITHOUT_UPDATE: dict[str, str] = {
    Status.DRAFT: "Not started yet. Open it to check the plan and launch.",
    Status.CONCLUDED: "Stopped before its first update.",
}


@dataclass(frozen=True, kw_only=True)
class State:
    """All that a headline rests on. A file's results, or an earlier update's, have no status."""

    verdict: Verdict
    holds: Sequence[str] = ()  # the titles of the problems that block a verdict
    harms_segment: bool = False
    arm_names: Mapping[str, str] = field(default_factory=dict)  # by key, the control first
    has_units: bool = False
    status: str | None = None
    chosen_arm: str | None = None
    needs_decision: bool = False
    ask_first: bool = False
    has_learnings: bool = False


@dataclass(frozen=True)
class NextStep:
    """Its button leads to `action`, a row of the transitions, or else to the launch checks."""

    text: str
    button: str = ""
    action: str = ""
    arm: str = ""


@dataclass(frozen=True, kw_only=True)
class Headline:
    label: str
    tone: str
    sentence: str
    serving: str  # what everyone gets, once that is settled
    to_decide: tuple[str, ...]
    next_step: NextStep | None


def headline_for(state: State) -> Headline:
    verdict = state.verdict
    serving = f"Everyone now gets {state.chosen_arm}." if state.chosen_arm else ""
    to_decide = []
    if state.status in Experiment.LIVE:
        to_decide = [verdict.text] if state.needs_decision else []
        to_decide += [f"{title}. Fix or dismiss this to get a verdict." for title in state.holds]
    label, tone = VERDICT_LABELS[verdict.kind], VERDICT_TONES.get(verdict.kind, "plain")
    if state.holds:
        label, tone = "On hold", "warn"
    elif state.harms_segment:
        label, tone = "Harms a segment", "warn"
    return Headline(
        label=label,
        tone=tone,
        sentence=verdict.text,
        serving=serving,
        to_decide=tuple(to_decide),
        next_step=_next_step(state, serving),
    )


def section_for(status: str, archived: bool, needs_decision: bool, troubled: bool) -> str:
    """Where home lists it. Every experiment is sorted, so this needs less than a whole `State`."""
    if archived:
        return "archived"
    if status not in Experiment.LIVE:
        return status
    if needs_decision:
        return "decision"
    return "unhealthy" if troubled else "running"


def results_state(results: Results) -> State:
    return State(
        verdict=results.verdict,
        holds=[problem.title for problem in results.health if problem.holds],
        arm_names={arm.key: arm.name for arm in results.arms},
        harms_segment=results.harms_segment,
        has_units=any(arm.units for arm in results.arms),
    )


def experiment_state(experiment: Experiment, results: Results, arms: Sequence[Arm] = ()) -> State:
    """Give `arms` to name them as they are called now, and not as at the last update."""
    state = _with_experiment(results_state(results), experiment)
    return replace(state, arm_names={arm.key: str(arm) for arm in arms} or state.arm_names)


def listed_state(experiment: Experiment) -> State:
    """From the snapshot's small columns, which tell neither the verdict's arm nor which of
    several problems holds it."""
    if snapshot := experiment.snapshot:
        state = State(
            verdict=Verdict(cast(VerdictKind, snapshot.verdict), None, snapshot.verdict_text),
            holds=snapshot.problems if snapshot.unhealthy else (),
            has_units=snapshot.units > 0,
        )
    else:
        text = LISTED_WITHOUT_UPDATE.get(experiment.status, AWAITING_UPDATE)
        state = State(verdict=Verdict("collecting", None, text))
    return _with_experiment(state, experiment)


def _with_experiment(state: State, experiment: Experiment) -> State:
    return replace(
        state,
        status=experiment.status,
        chosen_arm=str(experiment.chosen_arm) if experiment.chosen_arm else None,
        needs_decision=bool(experiment.snapshot and experiment.snapshot.needs_decision),
        ask_first=experiment.ask_first,
        has_learnings=bool(experiment.learnings),
    )


def _next_step(state: State, serving: str) -> NextStep | None:
    if state.status in (None, Status.DRAFT):
        return None
    if state.status == Status.CONCLUDED:
        if state.has_learnings:
            return NextStep(serving)
        text = f"{serving} Note what this taught you while it is fresh."
        return NextStep(text, "Record what you learned", "learnings")
    if state.verdict.kind != "collecting":
        text, arm = "The experiment goes on until you decide.", state.verdict.arm
        if arm is None:
            return NextStep(text, "Choose an arm to ship", "ship")
        if arm == next(iter(state.arm_names)):
            return NextStep(text, "Keep the control", "roll_back")
        if state.harms_segment:
            text += " Ship it to all, keep the control, or test it again without that segment."
            return NextStep(text, "Choose an arm to ship", "ship")
        return NextStep(text, f"Ship {state.arm_names[arm]}", "ship", arm)
    if state.status == Status.PAUSED:
        return NextStep("While it is paused, everyone gets the control.", "Resume", "resume")
    if state.holds:
        return NextStep(
            "The weights are held. Fix the cause below, or dismiss the problem if you know it "
            "to be harmless."
        )
    if not state.has_units:
        text = "Make sure that your application asks for arms and sends observations."
        return NextStep(text, "Check what is arriving")
    if state.status == Status.CLOSED:
        text = "No new units enter. Once the last ones are measured, the evidence will not grow."
        return NextStep(text, "Choose an arm to ship", "ship")
    ending = "waits for your decision" if state.ask_first else "serves the chosen arm to all"
    return NextStep(f"Nothing to do yet. When it reaches a verdict, it {ending}.")
