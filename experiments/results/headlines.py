"""What to say of an experiment's state, alike on pages, in reports and in the API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from django.db.models import F, QuerySet
from django.db.models.fields.json import KeyTextTransform

from experiments.design.rules import describe_rule
from experiments.models import Experiment
from experiments.stats.results import Results, Verdict

Status = Experiment.Status
VERDICT_LABELS = {
    "collecting": "No verdict",
    "winner": "Winner",
    "best_bet": "Best bet",
    "keep_control": "Keep the control",
    "inconclusive": "Inconclusive",
    "rule": "Personalise",
}
VERDICT_TONES = {"collecting": "info", "winner": "good", "best_bet": "good", "rule": "good"}
AWAITING_UPDATE = "Collecting: the first results come with the next update."
NOT_STARTED = "Not started yet. Open it to check the plan and launch."
# How a verdict's sentence may open. Neither is true of every status.
COLLECTING, YOUR_DECISION = "Collecting: ", "Your decision: "


@dataclass(frozen=True, kw_only=True)
class State:
    """All that a headline rests on. A file's results, or an earlier update's, have no status."""

    verdict: Verdict
    holds: Sequence[str] = ()  # the titles of the problems that block a verdict
    harms_segment: bool = False
    arm_names: Mapping[str, str] = field(default_factory=dict)  # by key, the control first
    has_units: bool = False
    status: str | None = None
    chosen_arm: str | None = None  # a key, as are `retired` and `harmful`
    rule: str = ""  # in words, if one is served; `chosen_arm` is then for everyone else
    suggested_rule: str = ""
    suggested_arms: Sequence[str] = ()  # the keys of that rule's arms
    retired: Sequence[str] = ()
    harmful: Sequence[str] = ()  # retired by a guardrail
    enrolment_closed: bool = False  # it stays so through a pause
    needs_decision: bool = False
    ask_first: bool = False
    has_learnings: bool = False
    is_always_on: bool = False  # it has no verdict, and its sentence says who leads
    contradiction: str = ""  # what slow metrics have since shown against what is served

    @property
    def control(self) -> str | None:
        return next(iter(self.arm_names), None)

    @property
    def overtaken_arm(self) -> str | None:
        """The verdict's arm, or one of its rule's, if that has been retired since the update."""
        chosen = self.suggested_arms if self.verdict.kind == "rule" else [self.verdict.arm]
        return next((key for key in self.retired if key in chosen), None)

    @property
    def is_overtaken(self) -> bool:
        return self.overtaken_arm is not None

    @property
    def is_decided(self) -> bool:
        return self.verdict.kind != "collecting" and not self.is_overtaken

    @property
    def makes_a_choice(self) -> bool:
        return self.verdict.arm is not None or self.verdict.kind == "rule"

    @property
    def serves_the_verdict(self) -> bool:
        if self.rule or self.verdict.kind == "rule":
            return self.verdict.kind == "rule" and self.rule == self.suggested_rule
        return self.chosen_arm == self.verdict.arm

    @property
    def ships_unasked(self) -> bool:
        """Whether an update that finds this verdict, outside a pause, ends the experiment."""
        waits = self.ask_first or self.harms_segment or not self.makes_a_choice
        return self.is_decided and not waits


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
    splits_traffic: bool  # whether new units are being shared out by the weights
    to_decide: tuple[str, ...]
    next_step: NextStep | None


def headline_for(state: State) -> Headline:
    label, tone = _label(state)
    to_decide = []
    if state.status in Experiment.LIVE:
        to_decide = [finding_of(state)] if state.needs_decision and state.is_decided else []
        goal = "let the weights move" if state.is_always_on else "get a verdict"
        to_decide += [f"{title}. Fix or dismiss this to {goal}." for title in state.holds]
    return Headline(
        label=label,
        tone=tone,
        sentence=_sentence(state),
        splits_traffic=state.status in (None, Status.DRAFT, Status.RUNNING),
        to_decide=tuple(to_decide),
        next_step=_next_step(state),
    )


def finding_of(state: State) -> str:
    """The verdict's sentence, in the light of the arms that have been retired."""
    if key := state.overtaken_arm:
        return f"{state.arm_names[key]} was retired after the verdict that chose it."
    if _harm_ended_it(state):
        names = " and ".join(state.arm_names[key] for key in state.harmful)
        return f"{names} did harm to a guardrail, and no treatment is left to test."
    return state.verdict.text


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
    found = results.personalisation
    return State(
        verdict=results.verdict,
        holds=[problem.title for problem in results.health if problem.holds],
        arm_names={arm.key: arm.name for arm in results.arms},
        harms_segment=results.harms_segment,
        suggested_rule=found.rule if found else "",
        suggested_arms=[group.arm for group in found.groups] if found else (),
        has_units=any(arm.units for arm in results.arms),
        is_always_on=results.always_on is not None,
    )


def experiment_state(experiment: Experiment, results: Results) -> State:
    return _with_experiment(results_state(results), experiment)


def for_listing(experiments: QuerySet[Experiment]) -> QuerySet[Experiment]:
    """With what `listed_state` needs, and without the bulk of each one's results."""
    return (
        experiments.select_related("snapshot")
        .defer("snapshot__results_json", "snapshot__cells")
        .annotate(
            latest_verdict=F("snapshot__results_json__verdict"),
            harms_segment=F("snapshot__results_json__harms_segment"),
            suggested_rule=KeyTextTransform("rule", "snapshot__results_json__personalisation"),
            suggested_groups=F("snapshot__results_json__personalisation__groups"),
        )
        .prefetch_related("arms")
    )


def listed_state(experiment: Experiment) -> State:
    """For one read by `for_listing`. It cannot tell which of several problems is the hold."""
    if snapshot := experiment.snapshot:
        annotations = vars(experiment)
        state = State(
            verdict=Verdict(**annotations["latest_verdict"]),
            harms_segment=bool(annotations["harms_segment"]),
            suggested_rule=annotations["suggested_rule"] or "",
            suggested_arms=[group["arm"] for group in annotations["suggested_groups"] or ()],
            holds=snapshot.problems if snapshot.unhealthy else (),
            has_units=snapshot.units > 0,
        )
    else:
        text = NOT_STARTED if experiment.status == Status.DRAFT else AWAITING_UPDATE
        state = State(verdict=Verdict("collecting", None, text))
    return _with_experiment(state, experiment)


def _with_experiment(state: State, experiment: Experiment) -> State:
    arms = experiment.listed_arms()
    names = {arm.key: str(arm) for arm in arms}
    chosen = next((arm.key for arm in arms if arm.pk == experiment.chosen_arm_id), None)
    rule = ""
    if experiment.rule and chosen:
        rule = describe_rule(experiment.rule, chosen, names, experiment.personalise_by)
    return replace(
        state,
        status=experiment.status,
        arm_names=names,
        chosen_arm=chosen,
        rule=rule,
        retired=[arm.key for arm in arms if arm.retired_at],
        harmful=[arm.key for arm in arms if arm.retired_by_id],
        enrolment_closed=experiment.closed_at is not None,
        needs_decision=bool(experiment.snapshot and experiment.snapshot.needs_decision),
        ask_first=experiment.ask_first,
        is_always_on=experiment.is_always_on,
        has_learnings=bool(experiment.learnings),
        contradiction=experiment.contradiction,
    )


def _harm_ended_it(state: State) -> bool:
    return bool(state.harmful) and len(state.retired) == len(state.arm_names) - 1


def _label(state: State) -> tuple[str, str]:
    kind = "collecting" if state.is_overtaken else state.verdict.kind
    if _harm_ended_it(state):
        return "Did harm", "bad"
    if state.contradiction:
        return "Contradicted since", "bad"
    if state.is_always_on and state.chosen_arm:
        return "Ended", "plain"
    if state.rule and kind == "rule":
        return ("Personalised", "good") if state.serves_the_verdict else ("Edited rule", "plain")
    if state.chosen_arm and not state.serves_the_verdict:
        if state.chosen_arm == state.control and not state.rule:
            return "Rolled back", "warn"
        return f"Shipped {'against the' if state.makes_a_choice else 'without a'} verdict", "warn"
    if state.status == Status.PAUSED:
        return "Paused", "warn"
    if state.holds:
        return "On hold", "warn"
    if state.harms_segment and not state.is_overtaken:
        return "Harms a segment", "warn"
    if state.status == Status.CLOSED and kind == "collecting":
        return "Enrolment closed", "warn"
    if state.is_always_on:
        return "Optimising", "info"
    return VERDICT_LABELS[kind], VERDICT_TONES.get(kind, "plain")


def _sentence(state: State) -> str:
    if state.contradiction and state.chosen_arm:
        serving = f"Everyone now gets {state.arm_names[state.chosen_arm]}"
        return f"{'A rule is now served' if state.rule else serving}, but {state.contradiction}"
    if state.rule:
        return _outcome_of_rule(state)
    if state.chosen_arm:
        return _outcome(state, state.chosen_arm)
    finding = finding_of(state)
    if state.status not in (Status.PAUSED, Status.CLOSED):
        return finding
    if finding.startswith(COLLECTING):
        finding = f"No verdict: {finding.removeprefix(COLLECTING)}"
    if state.status == Status.CLOSED:
        return finding if state.is_decided else f"Enrolment is closed. {finding}"
    return f"Paused: everyone gets the control. {finding}"


def _outcome(state: State, chosen: str) -> str:
    """What a concluded experiment serves, and why. Nothing in it may read as advice."""
    verdict, serving = state.verdict, f"Everyone now gets {state.arm_names[chosen]}"
    if state.is_always_on:
        return f"{serving}: someone ended the optimising."
    if _harm_ended_it(state) or state.is_overtaken:
        return f"{serving}. {finding_of(state)}"
    if state.makes_a_choice and not state.serves_the_verdict:
        done = "rolled back to the control" if chosen == state.control else "shipped it"
        return f"{serving}: someone {done}, though the verdict chose {_choice_of(state)}."
    if verdict.kind == "collecting" and not verdict.text.startswith("Stopped"):
        return f"{serving}. Stopped before a verdict was reached."  # its last update is to come
    if verdict.kind in ("winner", "keep_control") and not state.harms_segment:
        _advice, _, reason = verdict.text.rpartition(": ")
        return f"{serving}: {reason}"
    if verdict.text.startswith(YOUR_DECISION):
        return f"{serving}, by someone's decision: {verdict.text.removeprefix(YOUR_DECISION)}"
    finding, advises, _control = verdict.text.partition(": keep ")
    return f"{serving}. {finding}{'.' if advises else ''}"


def _outcome_of_rule(state: State) -> str:
    serving = f"A rule is now served: {state.rule}."
    if state.serves_the_verdict or state.is_always_on:
        return serving
    if state.verdict.kind == "rule":
        return f"{serving} It differs from the verdict's."
    if state.makes_a_choice:
        return f"{serving} Someone shipped it, though the verdict chose {_choice_of(state)}."
    return f"{serving} Someone shipped it without a verdict."


def _choice_of(state: State) -> str:
    return state.arm_names[state.verdict.arm] if state.verdict.arm else "a rule"


def _next_step(state: State) -> NextStep | None:
    if state.status in (None, Status.DRAFT):
        return None
    if state.contradiction:
        text = "Nothing changes by itself. Weigh the figures below, and decide again if need be."
        if state.chosen_arm == state.control and not state.rule:
            return NextStep(text, "Choose an arm to ship", "ship")
        return NextStep(text, "Roll back", "roll_back")
    if state.status == Status.CONCLUDED:
        if state.has_learnings:
            return NextStep("The experiment has ended.")
        text = "The experiment has ended. Note what it taught you while that is fresh."
        return NextStep(text, "Record what you learned", "learnings")
    if _harm_ended_it(state):
        text = "Everyone already gets the control. Keep it to end the experiment."
        return NextStep(text, "Keep the control", "roll_back")
    if state.is_decided:
        return _decision_step(state)
    if state.status == Status.PAUSED:
        text = "Enrolled units get their own arms back when you resume."
        text += " Enrolment will stay closed." if state.enrolment_closed else ""
        return NextStep(text, "Resume", "resume")
    if state.holds:
        return NextStep(
            "The weights are held. Fix the cause below, or dismiss the problem if you know it "
            "to be harmless."
        )
    ending = "waits for your decision" if state.ask_first else "serves the chosen arm to all"
    if state.status == Status.CLOSED and state.is_always_on:
        return NextStep("Units get the control once their windows end.", "Resume", "resume")
    if state.status == Status.CLOSED:
        text = (
            "New units get the control, so the evidence stops growing once the last ones are "
            "measured. Resume to gather more, or choose an arm. Left alone, it reaches a verdict "
            f"by its last day, and {ending}."
        )
        return NextStep(text, "Choose an arm to ship", "ship")
    if not state.has_units:
        text = "Make sure that your application asks for arms and sends observations."
        return NextStep(text, "Check what is arriving")
    if state.is_always_on:
        text = "It goes on following the best arm. Add and retire arms whenever you like."
        return NextStep(text, "Add an arm", "add_arm")
    return NextStep(f"Nothing to do yet. When it reaches a verdict, it {ending}.")


def _decision_step(state: State) -> NextStep:
    arm = state.verdict.arm
    if state.status == Status.PAUSED:
        text = "It stays paused until you decide or resume."
    elif state.ships_unasked:
        text = "If the verdict stands, the next update acts on it and ends the experiment."
    elif state.status == Status.CLOSED:
        text = "Until you decide, enrolled units keep their arms and new ones get the control."
    else:
        text = "The experiment goes on until you decide."
    if state.verdict.kind == "rule":
        return NextStep(text, "Review and ship the rule", "ship_rule")
    if arm is None:
        return NextStep(text, "Choose an arm to ship", "ship")
    if arm == state.control:
        return NextStep(text, "Keep the control", "roll_back")
    if state.harms_segment:
        text += " Ship it to all, keep the control, or test it again without that segment."
        return NextStep(text, "Choose an arm to ship", "ship")
    return NextStep(text, f"Ship {state.arm_names[arm]}", "ship", arm)
