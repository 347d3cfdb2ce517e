"""What the pages for metrics, groups, tags, keys and people have in common."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils import timezone

from experiments.admin.pages import guarded, render_page
from experiments.design import tags_and_groups
from experiments.errors import Refused

from .refusals import errors_shown_on

PER_PAGE = 50


class ListAdmin(admin.ModelAdmin):
    """Serves `routes` in place of Django's pages, under Django's names and permissions."""

    title: str
    # A route's name, its path, the method that serves it, and the permission that it takes.
    routes = [
        ("changelist", "", "overview", "view"),
        ("add", "add/", "edit", "add"),
        ("change", "<int:pk>/change/", "edit", "change"),
        ("delete", "<int:pk>/delete/", "delete", "delete"),
    ]

    def get_urls(self) -> list[URLPattern]:
        return [
            path(route, guarded(getattr(self, view), self.model, action), name=self._name(name))
            for name, route, view, action in self.routes
        ]

    def url(self, name: str, *arguments: int) -> str:
        return reverse(f"admin:{self._name(name)}", args=arguments)

    def page(self, request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
        section = {"title": self.title, "url": self.url("changelist")}
        return render_page(request, template, title, section=section, **context)

    def listing(self, request: HttpRequest, template: str, rows: QuerySet[Any]) -> HttpResponse:
        return self.page(request, template, self.title, **self.page_of(request, rows))

    def page_of(self, request: HttpRequest, rows: QuerySet[Any]) -> dict[str, Any]:
        query = request.GET.get("q", "").replace("\0", "").strip()[:200]
        found, _ = self.get_search_results(request, rows, query)
        page = Paginator(found, PER_PAGE).get_page(request.GET.get("page"))
        return {"rows": page, "query": query}

    def done(self, request: HttpRequest, message: str) -> HttpResponse:
        messages.success(request, message)
        return redirect(self.url("changelist"))

    def edit_item(
        self, request: HttpRequest, form_class: type[forms.ModelForm], pk: int | None
    ) -> HttpResponse:
        item = self.model() if pk is None else get_object_or_404(self.model, pk=pk)
        title = f"New {self.opts.verbose_name}" if pk is None else str(item)
        form = form_class(request.POST or None, instance=item)
        if form.is_valid():
            with errors_shown_on(form):
                tags_and_groups.save_item(
                    form.instance, request.user.get_username(), timezone.now()
                )
                return self.done(request, f"Saved {item}.")
        delete_url = None if pk is None else self.url("delete", pk)
        return self.page(request, "forms/form.html", title, form=form, delete_url=delete_url)

    def delete(self, request: HttpRequest, pk: int) -> HttpResponse:
        item = get_object_or_404(self.model, pk=pk)
        refusal = tags_and_groups.why_kept(item)
        if request.method == "POST":
            try:
                tags_and_groups.delete_item(item, request.user.get_username(), timezone.now())
                return self.done(request, f"Deleted {item}.")
            except Refused as error:
                refusal = str(error)
        consequence = "It goes for good. No experiment loses any data."
        context = {"refusal": refusal, "consequence": consequence, "verb": "Delete"}
        return self.page(request, "forms/confirm.html", f"Delete {item}?", **context)

    def _name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"
