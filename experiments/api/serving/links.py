"""The route that links two ids of one person."""

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from experiments.api.access import spend
from experiments.api.base import reply
from experiments.database import writer
from experiments.serving import links
from experiments.serving.assignments import Id
from experiments.serving.inputs import clean_id

from .base import ServingView


class Link(Struct):
    anonymous: Id | int
    unit: Id | int

    def __post_init__(self) -> None:
        self.anonymous = clean_id(self.anonymous, "anonymous")
        self.unit = clean_id(self.unit, "unit")


class LinkReply(Struct):
    created: bool


class LinksView(ServingView):
    @extend_schema(operation_id="link", request=Link, responses=LinkReply)
    def post(self, request: Request) -> HttpResponse:
        """Count and serve an anonymous id and a signed-in one as a single unit."""
        spend(self.credential, 1)
        body = self.read(Link)
        created = writer.call(lambda: links.link(str(body.anonymous), str(body.unit)))
        return reply(LinkReply(created))
