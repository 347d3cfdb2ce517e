"""Routes for an experiment's read-only links."""

from datetime import datetime

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.api.listing import by_key, page, paged
from experiments.edits import check_storable
from experiments.models import Experiment
from experiments.models.reports import ShareLink
from experiments.reports import sharing
from experiments.shapes import Input, given


class NewShare(Input):
    days: int = sharing.DEFAULT_DAYS
    label: str = ""


class ShareDetail(Struct):
    id: int
    url: str
    label: str
    expires_at: datetime
    revoked_at: datetime | None


def _detail(link: ShareLink) -> ShareDetail:
    return ShareDetail(link.pk, sharing.url_of(link), link.label, link.expires_at, link.revoked_at)


class SharesView(KeyedView):
    @paged("list_shares", ShareDetail)
    def get(self, request: Request, key: str) -> HttpResponse:
        return page(request, by_key(Experiment, key).share_links.all(), _detail)

    @extend_schema(operation_id="create_share", request=NewShare, responses={201: ShareDetail})
    def post(self, request: Request, key: str) -> HttpResponse:
        """Make a link at which anyone can read the latest results."""
        experiment, body = by_key(Experiment, key), self.read(NewShare)
        check_storable(given(body))
        link = sharing.create_share_link(
            experiment, body.days, body.label, self.actor, timezone.now()
        )
        return reply(_detail(link), 201)


class ShareView(KeyedView):
    @extend_schema(operation_id="revoke_share", responses={204: None})
    def delete(self, request: Request, key: str, id: int) -> HttpResponse:
        link = get_object_or_404(by_key(Experiment, key).share_links, pk=id)
        sharing.revoke_share_link(link, self.actor, timezone.now())
        return HttpResponse(status=204)
