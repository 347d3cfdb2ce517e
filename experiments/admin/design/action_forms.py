"""What an action asks before it is confirmed. Each form calls one service."""

from datetime import datetime
from functools import cached_property
from hashlib import sha512
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.utils.text import capfirst

from experiments.admin.forms.editing import EditingForm
from experiments.admin.forms.fields import free_key, read_payload
from experiments.design import editing, lifecycle
from experiments.design.factors import options_in_use
from experiments.design.retired_options import retire_option
from experiments.errors import Stale
from experiments.models import Experiment
from experiments.results import display, health
from experiments.results.latest import current_results
from experiments.shapes import MAX_NOTE_LENGTH
from experiments.stats.aggregates.parts import Option, option_label
from experiments.wording import name_control, quoted


class ActionForm(forms.Form):
    def __init__(self, experiment: Experiment, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.experiment = experiment
        self.prepare()

    def prepare(self) -> None:
        """Fit the fields to the experiment."""

    def save(self, user: User, now: datetime) -> None:
        raise NotImplementedError


class ArmChoiceForm(ActionForm):
    arm = forms.ChoiceField()
    offers_control = True

    def prepare(self) -> None:
        results = current_results(self.experiment)
        notes = {
            arm.key: f": lift {display.lift(arm, results.metric)}, "
            f"{display.chance(arm.chance_best)} chance of being best"
            for arm in results.arms
            if arm.lift is not None
        }
        arms = self.experiment.listed_arms()
        control = arms[0]
        if self.experiment.factors:
            chances = {arm.key: arm.chance_best for arm in results.arms}
            arms[1:] = sorted(arms[1:], key=lambda arm: -chances.get(arm.key, 0))
        choices = [
            (
                arm.key,
                f"{arm}{notes.get(arm.key, '')}"
                if arm != control
                else capfirst(name_control(str(arm))),
            )
            for arm in arms
            if not arm.retired_at
            and (arm.pk != self.experiment.chosen_arm_id or self.experiment.rule)
            and (arm != control or self.offers_control or self.experiment.is_always_on)
        ]
        choices = [*self.further_choices(), *choices]
        few = len(choices) <= 8
        self.fields["arm"] = forms.ChoiceField(
            choices=choices if few else [("", "Pick an arm"), *choices],
            widget=forms.RadioSelect if few else forms.Select,
            error_messages={
                "invalid_choice": "That arm is not in the running, or is served already."
            },
        )

    def further_choices(self) -> list[tuple[str, str]]:
        return []


class ShipForm(ArmChoiceForm):
    def prepare(self) -> None:
        super().prepare()
        # After the end, the verdict's arm is either served already or was taken back.
        if self.experiment.snapshot and not self.experiment.chosen_arm:
            self.initial = {"arm": self.experiment.snapshot.results.verdict.arm, **self.initial}

    def save(self, user: User, now: datetime) -> None:
        lifecycle.ship(self.experiment.pk, self.cleaned_data["arm"], user.get_username(), now)


class RetireForm(ArmChoiceForm):
    reason = forms.CharField(label="Why (optional)", required=False, max_length=MAX_NOTE_LENGTH)
    offers_control = False

    @cached_property
    def options(self) -> dict[str, tuple[str, Option]]:
        """The factors' options that can be retired, by a value too long to be an arm's key."""
        if not (factors := self.experiment.factors):
            return {}
        live = [arm.payload for arm in self.experiment.arms.all() if not arm.retired_at]
        return {
            sha512(repr((factor, option)).encode()).hexdigest(): (factor, option)
            for factor, (_, *others) in options_in_use(factors, live).items()
            for option in others
            if len(factors) > 1
        }

    def further_choices(self) -> list[tuple[str, str]]:
        return [
            (value, f"Every combination with {factor} {quoted(option_label(option))}")
            for value, (factor, option) in self.options.items()
        ]

    def save(self, user: User, now: datetime) -> None:
        choice = self.cleaned_data["arm"]
        why = (self.cleaned_data["reason"], user.get_username(), now)
        if choice in self.options:
            factor, option = self.options[choice]
            retire_option(self.experiment.pk, factor, option, *why)
        else:
            lifecycle.retire(self.experiment.pk, choice, *why)


class AddArmForm(ActionForm):
    name = forms.CharField(max_length=200)
    key = forms.CharField(
        label="Key (optional)",
        required=False,
        max_length=100,
        help_text="What your application is told. Left empty, it is made from the name.",
    )
    payload = forms.CharField(
        label="Payload (optional)",
        required=False,
        widget=forms.Textarea({"rows": 3}),
        help_text="Plain text or JSON, handed to your application with the arm.",
    )

    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        if name.casefold() in {str(arm).casefold() for arm in self.experiment.listed_arms()}:
            raise forms.ValidationError("Another arm has this name. Pick a different one.")
        return name

    def clean_payload(self) -> Any:
        return read_payload(self.cleaned_data["payload"])

    def save(self, user: User, now: datetime) -> None:
        arm = self.cleaned_data
        taken = self.experiment.arms.values_list("key", flat=True)
        key = arm["key"] or free_key(arm["name"], "arm", taken)
        editing.add_arm(self.experiment.pk, arm | {"key": key}, user.get_username(), now)


class LearningsForm(ActionForm, EditingForm):
    learnings = forms.CharField(
        label="What did you learn?",
        required=False,
        widget=forms.Textarea({"rows": 7}),
    )
    needs_seal = False

    def prepare(self) -> None:
        self.initial = {"learnings": self.experiment.learnings}
        self.recall(f"learnings of {self.experiment.pk}", self.initial)

    def save(self, user: User, now: datetime) -> None:
        values = {"learnings": self.cleaned_data["learnings"].replace("\r\n", "\n")}
        actor = user.get_username()
        editing.edit_experiment(self.experiment.pk, values, actor, now, seen=self.seen)

    def describe_clash(self, clash: Stale) -> str:
        theirs = clash.theirs["learnings"]
        return f"{clash} Add theirs to yours and save again. They wrote: {theirs}"


class DismissForm(ActionForm):
    check = forms.ChoiceField()
    note = forms.CharField(
        label="Why is it safe to go on?",
        max_length=MAX_NOTE_LENGTH,
        widget=forms.Textarea({"rows": 3}),
    )

    def prepare(self) -> None:
        problems = current_results(self.experiment).health
        self.fields["check"] = forms.ChoiceField(
            label="Problem",
            choices=[(one.check, one.title) for one in problems if not one.dismissed],
            widget=forms.RadioSelect,
            error_messages={"invalid_choice": "That problem has cleared or been dismissed."},
        )

    def save(self, user: User, now: datetime) -> None:
        check, note = self.cleaned_data["check"], self.cleaned_data["note"]
        health.dismiss(self.experiment, check, note, user, now)
