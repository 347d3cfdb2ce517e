"""Routes for groups of mutually exclusive experiments."""

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.api.listing import page, paged
from experiments.edits import check_storable
from experiments.models import ExclusionGroup
from experiments.shapes import Input, Key, Name, given


class Group(Input):
    key: Key
    name: Name


class GroupsView(KeyedView):
    @paged("list_groups", Group)
    def get(self, request: Request) -> HttpResponse:
        return page(request, ExclusionGroup.objects.all(), lambda row: Group(row.key, row.name))

    @extend_schema(operation_id="create_group", request=Group, responses={201: Group})
    def post(self, request: Request) -> HttpResponse:
        values = given(self.read(Group))
        check_storable(values)
        group = ExclusionGroup(**values)
        group.full_clean()
        group.save()
        return reply(values, 201)
