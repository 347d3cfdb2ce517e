"""The pages for exclusion groups."""

from django import forms
from django.contrib import admin
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse

from experiments.admin.forms.fields import Text, free_key
from experiments.admin.forms.lists import ListAdmin
from experiments.models import ExclusionGroup, Experiment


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


@admin.register(ExclusionGroup)
class ExclusionGroupAdmin(ListAdmin):
    title = "Exclusion groups"
    search_fields = ["name", "key"]

    def overview(self, request: HttpRequest) -> HttpResponse:
        live = Experiment.objects.filter(status__in=Experiment.LIVE).order_by("group_start")
        members = Prefetch("experiments", live.only("name", "group", "group_share"), "live")
        groups = ExclusionGroup.objects.prefetch_related(members)
        return self.listing(request, "design/groups.html", groups)

    def edit(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        return self.edit_item(request, GroupForm, pk)
