from django.core.validators import MaxValueValidator, RegexValidator
from django.db import models

from experiments.limits import MAX_ID_LENGTH
from manyarm_rules.contexts import ContextWeights

from .fields import ByArmField, validate_payload, validate_positive


class Arm(models.Model):
    """One variant. An index is never reused once started. See `Experiment.live_arms`."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="arms")
    index = models.PositiveSmallIntegerField(editable=False)
    key = models.CharField(
        max_length=100,
        validators=[RegexValidator(r"\A[^\x00-\x1f]+\Z", "Keep a key to one line of text.")],
    )
    name = models.CharField(max_length=200, blank=True)
    payload = models.JSONField(null=True, blank=True, validators=[validate_payload])
    share = models.FloatField(
        default=1,
        validators=[validate_positive, MaxValueValidator(1_000_000)],
        help_text="Relative weight under the fixed method.",
    )
    added_at = models.DateTimeField(null=True, editable=False)
    retired_at = models.DateTimeField(null=True, editable=False)
    retired_reason = models.TextField(blank=True, editable=False)
    # When it last stopped being the arm that everyone gets, and who decided that.
    rolled_back_at = models.DateTimeField(null=True, editable=False)
    rolled_back_by = models.TextField(blank=True, editable=False)
    # The update that retired or shipped it, where no person did.
    retired_by = models.ForeignKey(
        "Snapshot", models.SET_NULL, null=True, editable=False, related_name="retired_arms"
    )
    shipped_by = models.ForeignKey(
        "Snapshot", models.SET_NULL, null=True, editable=False, related_name="shipped_arms"
    )

    class Meta:
        ordering = ["index"]
        constraints = [
            models.UniqueConstraint(fields=["experiment", "index"], name="arm_index_once"),
            models.UniqueConstraint(fields=["experiment", "key"], name="arm_key_once"),
        ]

    def __str__(self) -> str:
        return self.name or self.key


class Period(models.Model):
    """A span with one set of weights, listed by arm index. Numbers start at 1."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="periods")
    number = models.PositiveIntegerField()
    weights = ByArmField()
    # Where it is personalised, these `ContextWeights` are served, and `weights` is their mean.
    contexts = ByArmField(null=True)
    started_at = models.DateTimeField()
    imported = models.BooleanField(default=False, help_text="A day of a file that gave no weights.")
    # The number of an earlier period that it is counted with. See `design/folding.py`.
    fold = models.PositiveIntegerField(null=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["experiment", "number"], name="period_once")]
        indexes = [
            models.Index(
                fields=["experiment", "number"],
                name="period_unfolded",
                condition=models.Q(fold=None),
            )
        ]

    def __str__(self) -> str:
        return f"Period {self.number}"

    @property
    def context_weights(self) -> ContextWeights:
        """Where it is not personalised, all units are in one context."""
        return self.contexts or ContextWeights(attributes=[], weights=[self.weights], rows=[0])


class Pause(models.Model):
    """A span in which everyone got the control. Resuming or concluding ends it."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="pauses")
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        ordering = ["started_at", "id"]

    def __str__(self) -> str:
        return f"Pause from {self.started_at:%Y-%m-%d %H:%M}"


class Tester(models.Model):
    """A unit that is forced into an arm, and left out of results."""

    experiment = models.ForeignKey("Experiment", models.CASCADE, related_name="testers")
    unit = models.CharField(max_length=MAX_ID_LENGTH)
    arm = models.ForeignKey(Arm, models.CASCADE, related_name="+")

    class Meta:
        ordering = ["unit"]
        constraints = [models.UniqueConstraint(fields=["experiment", "unit"], name="tester_once")]

    def __str__(self) -> str:
        return self.unit
