"""The pages for tags."""

from django import forms
from django.contrib import admin
from django.db.models import Count
from django.http import HttpRequest, HttpResponse

from experiments.admin.forms.lists import ListAdmin
from experiments.models import Tag


class TagForm(forms.ModelForm):
    class Meta:
        model = Tag
        fields = ["name"]

    def clean_name(self) -> str:
        if "," in self.cleaned_data["name"]:
            raise forms.ValidationError("Leave out the comma: commas separate tags.")
        return self.cleaned_data["name"]


@admin.register(Tag)
class TagAdmin(ListAdmin):
    title = "Tags"
    search_fields = ["name"]

    def overview(self, request: HttpRequest) -> HttpResponse:
        tags = Tag.objects.annotate(uses=Count("experiments")).order_by("name")
        return self.listing(request, "design/tags.html", tags)

    def edit(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        return self.edit_item(request, TagForm, pk)
