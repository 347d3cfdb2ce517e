"""The pages for tags and exclusion groups."""

from django import forms
from django.db.models import Count, Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from experiments.admin.forms.fields import Key, Text, free_key
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.lists import Section, confirm_and_delete, finish_in, render_list
from experiments.admin.pages import actor_and_time, render_page
from experiments.design.tags_and_groups import delete_item, save_item, why_kept
from experiments.models import ExclusionGroup, Experiment, Tag

TAGS = Section("Tags", "admin:experiments_tag_changelist")
GROUPS = Section("Exclusion groups", "admin:experiments_exclusiongroup_changelist")


class TagForm(forms.ModelForm):
    class Meta:
        model = Tag
        fields = ["name"]


class GroupForm(forms.ModelForm):
    name = Text("Name", required=True, hint="Such as Checkout page")
    key = Key("Key in code", "Its name in the API.")

    class Meta:
        model = ExclusionGroup
        fields = ["name", "key"]

    def clean_key(self) -> str:
        others = ExclusionGroup.objects.exclude(pk=self.instance.pk).values_list("key", flat=True)
        name = self.cleaned_data.get("name", "")
        return self.cleaned_data["key"] or free_key(name, "group", others)


def list_tags(request: HttpRequest) -> HttpResponse:
    tags = Tag.objects.annotate(uses=Count("experiments")).order_by("name")
    return render_list(request, TAGS, "design/tags.html", tags, "name")


def edit_tag(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    tag = Tag() if pk is None else get_object_or_404(Tag, pk=pk)
    return _edit(request, TAGS, TagForm(request.POST or None, instance=tag))


def delete_tag(request: HttpRequest, pk: int) -> HttpResponse:
    tag = get_object_or_404(Tag, pk=pk)
    return confirm_and_delete(request, TAGS, tag, delete_item, refusal=why_kept(tag))


def list_groups(request: HttpRequest) -> HttpResponse:
    live = Experiment.objects.filter(status__in=Experiment.LIVE).order_by("group_start")
    members = Prefetch("experiments", live.only("name", "group", "group_share"), "live")
    groups = ExclusionGroup.objects.prefetch_related(members)
    return render_list(request, GROUPS, "design/groups.html", groups, "name", "key")


def edit_group(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    group = ExclusionGroup() if pk is None else get_object_or_404(ExclusionGroup, pk=pk)
    return _edit(request, GROUPS, GroupForm(request.POST or None, instance=group))


def delete_group(request: HttpRequest, pk: int) -> HttpResponse:
    group = get_object_or_404(ExclusionGroup, pk=pk)
    return confirm_and_delete(request, GROUPS, group, delete_item, refusal=why_kept(group))


def _edit(request: HttpRequest, section: Section, form: forms.ModelForm) -> HttpResponse:
    item = form.instance
    title = str(item) if item.pk else f"New {item._meta.verbose_name}"
    if form.is_valid():
        with errors_shown_on(form):
            save_item(item, *actor_and_time(request))
            return finish_in(request, section, f"Saved {item}.")
    delete_url = item.pk and f"{section.url}{item.pk}/delete/"
    return render_page(
        request, "forms/form.html", title, section=section, form=form, delete_url=delete_url
    )
