from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from experiments.limits import MAX_EVENT_LENGTH

from .fields import validate_payload, validate_positive

FILTER_OPERATORS = {
    "equals": "is",
    "not_equals": "is not",
    "in": "is one of",
    "greater_than": "is above",
    "at_least": "is at least",
    "less_than": "is below",
    "at_most": "is at most",
}
MAX_FILTERS = 10
MAX_WINDOW_HOURS = 24 * 366


def validate_filters(filters: Any) -> None:
    validate_payload(filters)
    if not isinstance(filters, list) or len(filters) > MAX_FILTERS:
        raise ValidationError(f"Give a list of at most {MAX_FILTERS} filters.")
    for item in filters:
        if not isinstance(item, dict) or set(item) != {"property", "operator", "value"}:
            raise ValidationError("A filter has a property, an operator and a value.")
        name, operator, value = item["property"], item["operator"], item["value"]
        if not isinstance(name, str) or not name:
            raise ValidationError("Name the property that each filter reads.")
        if not isinstance(operator, str) or operator not in FILTER_OPERATORS:
            raise ValidationError(f"A filter's operator is one of {', '.join(FILTER_OPERATORS)}.")
        if operator == "in":
            fits = isinstance(value, list) and 0 < len(value) <= 100
            fits = fits and all(isinstance(one, str | int | float) for one in value)
            wanted = "a list of 1 to 100 values"
        elif operator in ("equals", "not_equals"):
            fits, wanted = isinstance(value, str | int | float), "text, a number, true or false"
        else:
            fits, wanted = type(value) in (int, float), "a number"
        if not fits:
            raise ValidationError(f"The filter on {name} needs {wanted}.")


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
