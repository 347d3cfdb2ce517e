"""Saving and deleting tags and exclusion groups."""

from collections.abc import Iterable
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction

from experiments.audit import Kind, record_activity
from experiments.errors import Refused
from experiments.models import ExclusionGroup, Tag

Item = ExclusionGroup | Tag


@transaction.atomic
def save_item(item: Item, actor: str, now: datetime) -> None:
    kind, verb = (Kind.ITEM_CHANGED, "Changed") if item.pk else (Kind.ITEM_CREATED, "Created")
    item.full_clean()
    if isinstance(item, Tag):
        check_new_tags([item.name], "name")
    _refuse_namesakes(item)
    item.save()
    record_activity(None, kind, f"{verb} the {_title(item)}.", actor, now)


def _refuse_namesakes(item: Item) -> None:
    """Two that were alike before may stay so."""
    for field in ("name", "key") if isinstance(item, ExclusionGroup) else ("name",):
        stored = dict(type(item).objects.values_list("pk", field))
        text = getattr(item, field)
        if stored.pop(item.pk, None) == text:
            continue
        for other in stored.values():
            if other.casefold() == text.casefold():
                complaint = f"Another {item._meta.verbose_name} has the {field} “{other}”."
                raise ValidationError(
                    {field: f"{complaint} Use that one, or pick another {field}."}
                )


def check_new_tags(names: Iterable[str], field: str) -> None:
    """A tag that is stored with a comma already may stay in use."""
    with_comma = {name for name in names if "," in name}
    if with_comma and with_comma - set(Tag.objects.values_list("name", flat=True)):
        raise ValidationError({field: "Leave out the comma: commas separate tags."})


def why_kept(item: Item) -> str | None:
    """Why this cannot be deleted, if it cannot."""
    if isinstance(item, Tag) and (schedule := item.schedules.first()):
        return f"The schedule {schedule} reports on it."
    if isinstance(item, ExclusionGroup) and (member := item.experiments.first()):
        return f"The experiment {member} belongs to it."
    return None


@transaction.atomic
def delete_item(item: Item, actor: str, now: datetime) -> None:
    if reason := why_kept(item):
        raise Refused(f"The {_title(item)} cannot be deleted. {reason}")
    record_activity(None, Kind.ITEM_DELETED, f"Deleted the {_title(item)}.", actor, now)
    item.delete()


def _title(item: Item) -> str:
    return f"{item._meta.verbose_name} {item}"
