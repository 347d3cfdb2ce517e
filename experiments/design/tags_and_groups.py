"""Saving and deleting tags and exclusion groups, and deleting a metric that is not in use."""

from datetime import datetime

from django.db import transaction
from django.db.models import Q

from experiments.audit import Kind, record_activity
from experiments.errors import Refused
from experiments.metrics.editing import experiments_using
from experiments.models import ExclusionGroup, Metric, Tag

Item = ExclusionGroup | Metric | Tag


@transaction.atomic
def save_item(item: ExclusionGroup | Tag, actor: str, now: datetime) -> None:
    kind, verb = (Kind.ITEM_CHANGED, "Changed") if item.pk else (Kind.ITEM_CREATED, "Created")
    item.full_clean()
    item.save()
    record_activity(None, kind, f"{verb} the {_title(item)}.", actor, now)


def why_kept(item: Item) -> str | None:
    """Why this cannot be deleted, if it cannot."""
    if isinstance(item, Tag) and (schedule := item.schedules.first()):
        return f"The schedule {schedule} reports on it."
    if isinstance(item, ExclusionGroup) and (member := item.experiments.first()):
        return f"The experiment {member} belongs to it."
    if isinstance(item, Metric):
        if user := experiments_using(item).first():
            return f"The experiment {user} measures it."
        if ratio := Metric.objects.filter(Q(numerator=item) | Q(denominator=item)).first():
            return f"The ratio {ratio} is made from it."
    return None


@transaction.atomic
def delete_item(item: Item, actor: str, now: datetime) -> None:
    if reason := why_kept(item):
        raise Refused(f"The {_title(item)} cannot be deleted. {reason}")
    record_activity(None, Kind.ITEM_DELETED, f"Deleted the {_title(item)}.", actor, now)
    item.delete()


def _title(item: Item) -> str:
    return f"{item._meta.verbose_name} {item}"
