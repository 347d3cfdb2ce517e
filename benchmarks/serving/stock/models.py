from django.db import models


class Experiment(models.Model):
    key = models.SlugField(unique=True)

    def __str__(self) -> str:
        return self.key


class Assignment(models.Model):
    experiment = models.ForeignKey(Experiment, models.CASCADE)
    unit = models.CharField(max_length=255)
    arm = models.SmallIntegerField()
    attributes = models.JSONField(null=True)
    exposed_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        unique_together = [("experiment", "unit")]

    def __str__(self) -> str:
        return self.unit


class Observation(models.Model):
    key = models.CharField(max_length=255, unique=True)
    unit = models.CharField(max_length=255)
    event = models.CharField(max_length=200)
    value = models.FloatField(null=True)
    occurred_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["unit", "event", "occurred_at"])]

    def __str__(self) -> str:
        return self.key
