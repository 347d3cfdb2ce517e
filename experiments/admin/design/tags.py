"""The pages for tags."""

from django import forms
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from experiments.admin.lists import Section, page_of, render_list, search
from experiments.models import Tag

from .items import confirm_and_delete, edit_item

TAGS = Section("Tags", "admin:experiments_tag_changelist")


class TagForm(forms.ModelForm):
    class Meta:
        model = Tag
        fields = ["name"]

    def clean_name(self) -> str:
        if "," in self.cleaned_data["name"]:
            raise forms.ValidationError("Leave out the comma: commas separate tags.")
        return self.cleaned_data["name"]


def list_tags(request: HttpRequest) -> HttpResponse:
    tags = Tag.objects.annotate(uses=Count("experiments")).order_by("name")
    page = page_of(request, search(request, tags, ["name"]))
    return render_list(request, TAGS, "design/tags.html", page)


def edit_tag(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    tag = Tag() if pk is None else get_object_or_404(Tag, pk=pk)
    return edit_item(request, TAGS, TagForm(request.POST or None, instance=tag))


def delete_tag(request: HttpRequest, pk: int) -> HttpResponse:
    return confirm_and_delete(request, TAGS, get_object_or_404(Tag, pk=pk))
