"""The routes that link two ids of one person, and undo that."""

from typing import Annotated

from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import Meta, Struct
from rest_framework.request import Request

from experiments.api.access import spend
from experiments.api.base import KeyedView, reply
from experiments.database import writer
from experiments.serving import links
from experiments.serving.assignments import Id
from experiments.serving.inputs import clean_id, clean_unit
from experiments.serving.unlinking import undo_links
from experiments.shapes import Input

from .base import ServingView


class Link(Struct):
    anonymous: Id | int
    unit: Id | int

    def __post_init__(self) -> None:
        self.anonymous = clean_unit(self.anonymous, "anonymous")
        self.unit = clean_unit(self.unit, "unit")


class LinkReply(Struct):
    created: bool


class WrongLink(Input):
    """Placeholders are allowed here, as release 0.1.0 linked them."""

    unit: Id | int
    anonymous: Id | int | None = None
    all: Annotated[bool, Meta(description="In place of `anonymous`: every link of `unit`.")] = False

    def __post_init__(self) -> None:
        self.unit = clean_id(self.unit, "unit")
        if (self.anonymous is None) != self.all:
            raise ValueError('Give either anonymous or "all": true.')
        if self.anonymous is not None:
            self.anonymous = clean_id(self.anonymous, "anonymous")


class UndoReply(Struct):
    undone: Annotated[int, Meta(description="How many links; 0 if there was none.")]


class LinksView(ServingView):
    @extend_schema(operation_id="link", request=Link, responses=LinkReply)
    def post(self, request: Request) -> HttpResponse:
        """Count and serve an anonymous id and a signed-in one as a single unit."""
        spend(self.credential, 1)
        body = self.read(Link)
        created = writer.call(lambda: links.link(str(body.anonymous), str(body.unit)))
        return reply(LinkReply(created))


@extend_schema(tags=["serving"])
class UndoLinkView(KeyedView):
    scope = "server"

    @extend_schema(operation_id="undo_link", request=WrongLink, responses=UndoReply)
    def post(self, request: Request) -> HttpResponse:
        """Undo a wrong link. From the next update on, the ids count as if it had not been made."""
        body = self.read(WrongLink)
        anonymous = None if body.all else str(body.anonymous)
        return reply(UndoReply(undo_links(anonymous, str(body.unit), self.actor, timezone.now())))
