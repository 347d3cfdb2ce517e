"""The pages for exclusion groups."""

from django import forms
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from experiments.admin.forms.fields import Text, free_key
from experiments.admin.lists import Section, page_of, render_list, search
from experiments.models import ExclusionGroup, Experiment

from .items import confirm_and_delete, edit_item

GROUPS = Section("Exclusion groups", "admin:experiments_exclusiongroup_changelist")


class GroupForm(forms.ModelForm):
    name = Text("Name", required=True, hint="Such as Checkout page")
    key = Text("Key in code", "Its name in the API.")

    class Meta:
        model = ExclusionGroup
        fields = ["name", "key"]

    def clean_key(self) -> str:
        others = ExclusionGroup.objects.exclude(pk=self.instance.pk).values_list("key", flat=True)
        name = self.cleaned_data.get("name", "")
        return self.cleaned_data["key"] or free_key(name, "group", others)


def list_groups(request: HttpRequest) -> HttpResponse:
    live = Experiment.objects.filter(status__in=Experiment.LIVE).order_by("group_start")
    members = Prefetch("experiments", live.only("name", "group", "group_share"), "live")
    groups = ExclusionGroup.objects.prefetch_related(members)
    page = page_of(request, search(request, groups, ["name", "key"]))
    return render_list(request, GROUPS, "design/groups.html", page)


def edit_group(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    group = ExclusionGroup() if pk is None else get_object_or_404(ExclusionGroup, pk=pk)
    return edit_item(request, GROUPS, GroupForm(request.POST or None, instance=group))


def delete_group(request: HttpRequest, pk: int) -> HttpResponse:
    return confirm_and_delete(request, GROUPS, get_object_or_404(ExclusionGroup, pk=pk))
