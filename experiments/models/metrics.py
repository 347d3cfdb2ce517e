from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from experiments.limits import MAX_EVENT_LENGTH
from manyarm_rules.conditions import conditions_in

from .conditions import check_group, filters_as_group
from .fields import validate_payload, validate_positive

# Filters become one SQL statement, which these keep within SQLite's limit on parameters.
MAX_FILTERS, MAX_FILTER_VALUES = 30, 100
MAX_WINDOW_HOURS = 24 * 366


def validate_filters(filters: Any) -> None:
    validate_payload(filters)
    if not isinstance(filters, list):
        raise ValidationError("Give a list of conditions.")
    check_group(filters_as_group(filters))
    conditions = list(conditions_in(filters_as_group(filters)))
    if len(conditions) > MAX_FILTERS:
        raise ValidationError(f"Filters may hold at most {MAX_FILTERS} conditions in all.")
    for condition in conditions:
        if isinstance(value := condition.get("value"), list) and len(value) > MAX_FILTER_VALUES:
            raise ValidationError(f"A filter may list at most {MAX_FILTER_VALUES} values.")


class Metric(models.Model):
    """How a unit's observations become its one outcome. `metrics/kinds/` says how, by kind."""

    key = models.SlugField(max_length=100, unique=True)
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True, max_length=10_000)
    kind = models.CharField(max_length=20, default="conversion")
    event = models.CharField(max_length=MAX_EVENT_LENGTH, blank=True)
    filters = models.JSONField(default=list, blank=True, validators=[validate_filters])
    window_hours = models.FloatField(
        default=24,
        validators=[validate_positive, MaxValueValidator(MAX_WINDOW_HOURS)],
        help_text="For how long a unit's observations count.",
    )
    delay_hours = models.FloatField(
        default=0,
        validators=[MinValueValidator(0), MaxValueValidator(MAX_WINDOW_HOURS)],
        help_text="How long after first exposure the window opens, as for day-7 retention.",
    )
    quantile = models.FloatField(null=True, blank=True)
    steps = models.JSONField(default=list, blank=True)
    subtract_event = models.CharField(max_length=MAX_EVENT_LENGTH, blank=True)
    subtract_window_hours = models.FloatField(
        null=True, blank=True, validators=[MaxValueValidator(MAX_WINDOW_HOURS)]
    )
    higher_is_better = models.BooleanField(default=True)
    cap_outliers = models.BooleanField(
        default=True, help_text="Keeps one huge or mistyped value from choosing the winner."
    )
    numerator = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="+")
    denominator = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="+")
    simulated = models.BooleanField(default=False, editable=False)
    version = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Guardrail(models.Model):
    """A metric that no arm may make worse by `tolerance`, in that metric's units."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="guardrails")
    metric = models.ForeignKey(Metric, models.PROTECT, related_name="guardrails")
    tolerance = models.FloatField(validators=[validate_positive])

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["experiment", "metric"], name="guardrail_once")
        ]

    def __str__(self) -> str:
        return f"{self.metric} within {self.tolerance:g}"
