"""Read-only links to one experiment's results."""

from datetime import datetime, timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from experiments.audit import Kind, record_activity
from experiments.models import Experiment
from experiments.models.reports import ShareLink
from experiments.wording import whole_days

DEFAULT_DAYS = 30
MAX_DAYS = 365


@transaction.atomic
def create_share_link(
    experiment: Experiment, days: int, label: str, actor: str, now: datetime
) -> ShareLink:
    if not 1 <= days <= MAX_DAYS:
        raise ValidationError({"days": f"A link lasts from 1 to {MAX_DAYS} days."})
    link = ShareLink(
        experiment=experiment,
        label=label,
        created_by=actor,
        created_at=now,
        expires_at=now + timedelta(days=days),
    )
    link.full_clean()
    link.save()
    text = f"Shared the results by a link that lasts {whole_days(days)} ({link})."
    record_activity(experiment, Kind.SHARED, text, actor, now)
    return link


@transaction.atomic
def revoke_share_link(link: ShareLink, actor: str, now: datetime) -> None:
    if ShareLink.objects.filter(pk=link.pk, revoked_at=None).update(revoked_at=now):
        text = f"Revoked a shared link ({link})."
        record_activity(link.experiment, Kind.UNSHARED, text, actor, now)
    link.refresh_from_db()


def url_of(link: ShareLink) -> str:
    return settings.MANYARM_URL + reverse("shared_results", args=[link.token])
