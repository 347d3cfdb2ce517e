from typing import cast

from django.core.validators import MaxLengthValidator, ProhibitNullCharactersValidator
from django.db import models

from experiments.stats.aggregates.screening import Decision, Rule

SENTENCES = {
    "wrong": "Values of {metric} beyond {limit} are wrong: their units count as average ones.",
    "bots": "Units with {metric} beyond {limit} are bots, and are left out of that metric.",
    "real": "Values of {metric} up to {limit} are real, and count in full.",
}


class Ruling(models.Model):
    """A person's word on one metric's extreme values, past and future. The raw rows stay."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="rulings")
    metric = models.ForeignKey("Metric", models.CASCADE, related_name="+")
    decision = models.CharField(max_length=10)
    limit = models.FloatField(help_text="A power of two, on the magnitude of a unit's outcome.")
    note = models.TextField(
        validators=[MaxLengthValidator(2_000), ProhibitNullCharactersValidator()]
    )
    actor = models.TextField()
    made_at = models.DateTimeField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return SENTENCES[self.decision].format(metric=self.metric, limit=f"{self.limit:,.15g}")

    @property
    def rule(self) -> Rule:
        return Rule(cast(Decision, self.decision), self.limit)
