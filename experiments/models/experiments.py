import dataclasses
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from experiments.limits import (
    MAX_ID_LENGTH,
    MAX_MEMBERS,
    MAX_PERSONALISED_ATTRIBUTES,
    MAX_SEGMENT_ATTRIBUTES,
    MAX_VALUE,
)
from experiments.stats import Plan
from experiments.stats.aggregates.parts import Option

from .arms import Arm
from .conditions import check_group
from .fields import new_salt, validate_json, validate_payload, validate_positive

SHARE = [MinValueValidator(0.0), MaxValueValidator(1.0)]


def validate_targeting(targeting: Any) -> None:
    validate_payload(targeting)
    check_group(targeting)


def _validate_names(names: Any, most: int) -> None:
    validate_json(names)
    if not isinstance(names, list) or len(names) > most:
        raise ValidationError(f"Give a list of at most {most:,}.")
    if not all(isinstance(name, str) and 0 < len(name) <= MAX_ID_LENGTH for name in names):
        raise ValidationError(f"Each must be text of 1 to {MAX_ID_LENGTH} characters.")
    if len(set(names)) < len(names):
        raise ValidationError("List each one once.")


def validate_members(members: Any) -> None:
    _validate_names(members, MAX_MEMBERS)


def validate_segment_by(attributes: Any) -> None:
    _validate_names(attributes, MAX_SEGMENT_ATTRIBUTES)


def validate_personalise_by(attributes: Any) -> None:
    _validate_names(attributes, MAX_PERSONALISED_ATTRIBUTES)


class Tag(models.Model):
    name = models.CharField(max_length=50, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class ExclusionGroup(models.Model):
    """Experiments that no unit may enter two of. Each holds its own slice of the group."""

    key = models.SlugField(max_length=100, unique=True)
    name = models.CharField(max_length=200)
    salt = models.CharField(max_length=32, default=new_salt, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Experiment(models.Model):
    class Status(models.TextChoices):
        DRAFT = "draft"
        RUNNING = "running"
        PAUSED = "paused"
        CLOSED = "closed", "Enrolment closed"
        CONCLUDED = "concluded"

    class Cadence(models.TextChoices):
        NIGHTLY = "nightly"
        HOURLY = "hourly"
        MINUTELY = "minutely", "Every minute"

    LIVE = (Status.RUNNING, Status.PAUSED, Status.CLOSED)

    key = models.SlugField(max_length=100, unique=True)
    name = models.CharField(max_length=200)
    hypothesis = models.TextField(blank=True, max_length=10_000)
    description = models.TextField(blank=True, max_length=10_000)
    learnings = models.TextField(blank=True, max_length=10_000)
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="experiments"
    )
    tags = models.ManyToManyField(Tag, blank=True, related_name="experiments")

    # What is measured, and how the decision is made.
    metric = models.ForeignKey("Metric", models.PROTECT, related_name="experiments")
    secondary_metrics = models.ManyToManyField("Metric", blank=True, related_name="secondary_in")
    practical_difference = models.FloatField(
        validators=[validate_positive],
        help_text="The smallest change worth having, in the metric's own units.",
    )
    method = models.CharField(max_length=30, default="earn")
    parameters = models.JSONField(default=dict, blank=True, validators=[validate_payload])
    alpha = models.FloatField(default=0.05)
    min_days = models.FloatField(default=7)
    max_days = models.FloatField(default=56, validators=[MaxValueValidator(3660)])
    control_share = models.FloatField(default=0, validators=SHARE)
    required_units = models.PositiveBigIntegerField(null=True, blank=True)
    cadence = models.CharField(max_length=10, choices=Cadence, default=Cadence.NIGHTLY)
    ask_first = models.BooleanField(
        default=False, help_text="Wait for a person before serving the chosen arm to everyone."
    )
    segment_by = models.JSONField(default=list, blank=True, validators=[validate_segment_by])
    personalise_by = models.JSONField(
        default=list, blank=True, validators=[validate_personalise_by]
    )
    baseline = models.FloatField(
        null=True,
        blank=True,
        validators=[MinValueValidator(-MAX_VALUE), MaxValueValidator(MAX_VALUE)],
        help_text="The metric's level today.",
    )
    spread = models.FloatField(
        null=True,
        blank=True,
        validators=[validate_positive],
        help_text="The standard deviation between units, for planning. A rate needs none.",
    )
    daily_units = models.PositiveIntegerField(null=True, blank=True)
    # For planning, where it is randomised by account: how many will come, the largest one's share
    # of all users, and the correlation between two colleagues' outcomes.
    expected_accounts = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(2)]
    )
    largest_account = models.FloatField(null=True, blank=True, validators=SHARE)
    likeness = models.FloatField(null=True, blank=True, validators=SHARE)

    # `factors`, as a list of [name, options]: PostgreSQL would not keep an object's order.
    factor_list = models.JSONField(default=list, editable=False)

    # Who enters.
    salt = models.CharField(max_length=32, default=new_salt, editable=False)
    randomise_by = models.CharField(
        max_length=MAX_ID_LENGTH,
        blank=True,
        help_text="The attribute that holds a unit's account. Colleagues then share an arm.",
    )
    traffic = models.FloatField(default=1, validators=SHARE)
    targeting = models.JSONField(null=True, blank=True, validators=[validate_targeting])
    group = models.ForeignKey(
        ExclusionGroup, models.PROTECT, null=True, blank=True, related_name="experiments"
    )
    group_share = models.FloatField(default=0.5, validators=[validate_positive, *SHARE])
    group_start = models.FloatField(default=0, editable=False)
    members = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_members],
        help_text="For a pool: the fixed set that is split afresh each period.",
    )

    # State, written only under `lifecycle.locked`.
    status = models.CharField(max_length=10, choices=Status, default=Status.DRAFT, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    started_at = models.DateTimeField(null=True, editable=False)
    # These two sum up `pauses` for lists, and are all that a bundle of format 1 tells of pauses.
    paused_at = models.DateTimeField(null=True, editable=False)
    paused_for = models.DurationField(default=timedelta, editable=False)
    closed_at = models.DateTimeField(null=True, editable=False)
    # Its age in days when it last let new units in again, after enrolment had been closed.
    reopened_day = models.FloatField(null=True, editable=False)
    concluded_at = models.DateTimeField(null=True, editable=False)
    # Slow metrics are measured on after the end. `follow_up` holds a `FollowUp`, and
    # `contradiction` what it says against the arms that are served.
    is_followed = models.BooleanField(default=False, editable=False)
    follow_up = models.JSONField(null=True, editable=False)
    contradiction = models.TextField(default="", editable=False)
    archived_at = models.DateTimeField(null=True, editable=False)
    expired_at = models.DateTimeField(null=True, editable=False)  # when its raw rows were deleted
    # Where an imported test's days end, for as long as its enrolment stays closed.
    imported_until = models.DateTimeField(null=True, editable=False)
    unfinished = models.BooleanField(default=False, editable=False)  # a bundle, not yet all in
    erasures = models.PositiveIntegerField(default=0, editable=False)
    chosen_arm = models.ForeignKey(
        Arm, models.SET_NULL, null=True, editable=False, related_name="+"
    )
    # Shipped with `chosen_arm`, which goes to those who meet none of these `RuleLine`s.
    rule = models.JSONField(default=list, editable=False)
    period = models.ForeignKey(
        "Period", models.SET_NULL, null=True, editable=False, related_name="+"
    )
    snapshot = models.ForeignKey(
        "Snapshot", models.SET_NULL, null=True, editable=False, related_name="+"
    )
    # An update need not keep a snapshot. These tell when the last one ran and how far it had
    # read, as a `news.Seen`, and count those whose snapshot was never kept or has been thinned.
    checked_at = models.DateTimeField(null=True, editable=False)
    seen = models.JSONField(null=True, editable=False)
    unkept_updates = models.PositiveIntegerField(default=0, editable=False)
    # Always on: how long a unit keeps its arm, and the totals of what updates no longer read.
    hold_us = models.BigIntegerField(null=True, editable=False)
    ledger = models.JSONField(default=dict, editable=False)
    # From a bundle: what its updates elsewhere found, as a `health.Inheritance`.
    inherited = models.JSONField(default=dict, editable=False)
    simulated = models.BooleanField(default=False, editable=False)
    # `version` counts people's edits, to catch two at once. `revision` counts every change,
    # to tell serving processes and a running update that their copy is stale.
    version = models.PositiveIntegerField(default=0, editable=False)
    revision = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        ordering = ["-created_at", "-id"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_pool(self) -> bool:
        return bool(self.members)

    @property
    def is_always_on(self) -> bool:
        return self.method == "always_on"

    def live_arms(self, among: Sequence[Arm] | None = None) -> list[Arm]:
        """The control comes first. It is the one that has been live for longest."""
        arms = [arm for arm in among or self.arms.all() if not arm.retired_at]
        if not self.is_always_on:
            return arms
        return sorted(arms, key=lambda arm: (arm.added_at or self.created_at, arm.index))

    def listed_arms(self) -> list[Arm]:
        """The control first. An always-on experiment lists none that it has retired."""
        return self.live_arms() if self.is_always_on else list(self.arms.all())

    @property
    def factors(self) -> dict[str, list[Option]] | None:
        """Each factor's options, if the arms are their combinations. A payload names an arm's."""
        return dict(self.factor_list) or None

    @factors.setter
    def factors(self, factors: dict[str, list[Option]] | None) -> None:
        self.factor_list = [list(factor) for factor in (factors or {}).items()]

    @property
    def entering_share(self) -> float:
        """Of the units that reach it, those that its traffic and its group let in."""
        return self.traffic * (self.group_share if self.group_id else 1)

    def days_running(self, now: datetime) -> float:
        """Days since launch, less the time spent paused."""
        if self.started_at is None:
            return 0.0
        if self.imported_until:
            return max(0.0, (min(now, self.imported_until) - self.started_at) / timedelta(days=1))
        end = min(now, self.paused_at or self.concluded_at or now)
        return max(0.0, (end - self.started_at - self.paused_for) / timedelta(days=1))

    def options_of(self, arm: Arm) -> tuple[Option, ...]:
        payload: Any = arm.payload
        return tuple(payload[name] for name, _ in self.factor_list)

    def plan(self, arms: Sequence[Arm]) -> Plan:
        """`Plan` takes each column that it has a field for."""
        names = [field.name for field in dataclasses.fields(Plan) if hasattr(self, field.name)]
        return Plan(
            **{name: getattr(self, name) for name in names},
            higher_is_better=self.metric.higher_is_better,
            shares=tuple(arm.share for arm in arms) if self.method == "fixed" else None,
            parts=tuple(map(self.options_of, arms)) if self.factor_list else None,
        )
