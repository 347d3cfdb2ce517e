"""Routes for groups of mutually exclusive experiments."""

from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, UnsetType
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.api.listing import by_key, page, paged
from experiments.design.tags_and_groups import delete_item, save_item
from experiments.edits import check_storable
from experiments.models import ExclusionGroup
from experiments.shapes import Input, Key, Name, given


class Group(Input):
    key: Key
    name: Name


class GroupChanges(Input):
    key: Key | UnsetType = UNSET
    name: Name | UnsetType = UNSET


def _detail(group: ExclusionGroup) -> Group:
    return Group(group.key, group.name)


def _save(group: ExclusionGroup, body: Input, actor: str) -> Group:
    values = given(body)
    check_storable(values)
    for name, value in values.items():
        setattr(group, name, value)
    save_item(group, actor, timezone.now())
    return _detail(group)


class GroupsView(KeyedView):
    @paged("list_groups", Group)
    def get(self, request: Request) -> HttpResponse:
        return page(request, ExclusionGroup.objects.all(), _detail)

    @extend_schema(operation_id="create_group", request=Group, responses={201: Group})
    def post(self, request: Request) -> HttpResponse:
        return reply(_save(ExclusionGroup(), self.read(Group), self.actor), 201)


class GroupView(KeyedView):
    @extend_schema(operation_id="get_group", responses=Group)
    def get(self, request: Request, key: str) -> HttpResponse:
        return reply(_detail(by_key(ExclusionGroup, key)))

    @extend_schema(operation_id="edit_group", request=GroupChanges, responses=Group)
    def patch(self, request: Request, key: str) -> HttpResponse:
        return reply(_save(by_key(ExclusionGroup, key), self.read(GroupChanges), self.actor))

    @extend_schema(operation_id="delete_group", responses={204: None})
    def delete(self, request: Request, key: str) -> HttpResponse:
        """Refused while an experiment belongs to it."""
        delete_item(by_key(ExclusionGroup, key), self.actor, timezone.now())
        return HttpResponse(status=204)
