"""Home: every experiment with its verdict, those that need a person first."""

from collections import Counter
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from experiments import demo
from experiments.admin.design.consequences import describe_lost_schedules
from experiments.admin.lists import confirm, page_of
from experiments.admin.pages import VIEW, actor_and_time, front_page
from experiments.admin.searching import Excerpt, excerpt, holding, search_terms
from experiments.durations import is_short
from experiments.models import Experiment, Tag
from experiments.models.reports import Schedule
from experiments.results import cadence
from experiments.results.headlines import for_listing, headline_for, listed_state, section_for

from . import update_status

PAGE_SIZE = 25
# In the order shown: each section's heading, and the tone of its count.
SECTIONS = {
    "decision": ("Needs a decision", "info"),
    "unhealthy": ("Unhealthy", "bad"),
    "running": ("Running", ""),
    "draft": ("Drafts", ""),
    "concluded": ("Concluded", ""),
    "short": ("Finished short tests", ""),
    "archived": ("Archived", ""),
}
PUT_AWAY = ("short", "archived")  # a search reaches into these; plain browsing does not
# What a search reads but a row does not show, with the label of its excerpt.
UNSEEN = {"learnings": "Learned", "hypothesis": "Hypothesis", "description": "Notes", "key": "Key"}


class Filters(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    owner = forms.CharField(required=False, max_length=150, strip=False)
    tag = forms.CharField(required=False, max_length=50, strip=False)
    show = forms.ChoiceField(required=False, choices=[(name, name) for name in SECTIONS])


def home(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    """The theme's dashboard callback, which adds to the context of admin/index.html."""
    context["title"] = "Experiments"
    if not request.user.has_perm(VIEW):
        return context
    now, filters = timezone.now(), Filters(request.GET)
    filters.is_valid()
    show = filters.cleaned_data.get("show")
    overdue = cadence.overdue_updates(now)
    failed = set(update_status.failures().values_list("subject", flat=True))
    sections = _sort_into_sections(_matching(filters.cleaned_data), failed | set(overdue))
    counts = Counter(sections.values())
    hidden = () if filters.cleaned_data.get("q") else PUT_AWAY
    wanted = [show] if show else [name for name in SECTIONS if name not in hidden]
    listed = [pk for name in wanted for pk, section in sections.items() if section == name]
    page = page_of(request, listed, PAGE_SIZE)
    experiments = _with_details().in_bulk(page.object_list)
    terms = search_terms(filters.cleaned_data.get("q", ""))
    return context | {
        "filters": filters,
        "show": show,
        "has_experiments": bool(sections) or Experiment.objects.exists(),
        "has_demo": Experiment.objects.filter(simulated=True).exists(),
        "owners": User.objects.filter(pk__in=Experiment.objects.values("owner"))
        .order_by("username")
        .values_list("username", flat=True),
        "tags": Tag.objects.exclude(experiments=None).values_list("name", flat=True),
        "views": [
            (name, *SECTIONS[name], counts[name])
            for name in SECTIONS
            if name != "short" or counts[name]
        ],
        "overdue": overdue,
        "overdue_since": min(overdue.values(), default=None),
        "failed": failed,
        "page": page,
        "rows": [
            {
                "experiment": experiment,
                "headline": headline_for(listed_state(experiment)),
                "section": SECTIONS[sections[pk]][0],
                "excerpts": _excerpts(experiment, terms),
                "url": front_page(experiment),
                "days": experiment.days_running(now),
                "is_short": is_short(experiment.max_days),
            }
            for pk in page.object_list
            if (experiment := experiments.get(pk))
        ],
    }


def remove_demo(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        names = Experiment.objects.filter(simulated=True).values_list("name", flat=True)
        effect = (
            "These simulated experiments are deleted, with their made-up traffic. "
            "Your own experiments are left as they are."
        )
        effect = effect if names else "The demo is already gone."
        warning = describe_lost_schedules(Schedule.objects.filter(experiment__simulated=True))
        return confirm(
            request, "Remove the demo?", effect, "Remove the demo", items=names, warning=warning
        )
    demo.remove_demo(*actor_and_time(request))
    messages.success(request, "Removed the demo.")
    return redirect("admin:index")


def _matching(filters: dict[str, Any]) -> QuerySet[Experiment]:
    experiments = Experiment.objects.all()
    for word in search_terms(filters.get("q", "")):
        fields = ("name", "metric__name", "owner__username", *UNSEEN)
        tagged = Tag.objects.filter(holding(word, ["name"])).values("experiments")
        experiments = experiments.filter(holding(word, fields) | Q(pk__in=tagged))
    if filters.get("owner"):
        experiments = experiments.filter(owner__username=filters["owner"])
    if filters.get("tag"):
        experiments = experiments.filter(tags__name=filters["tag"])
    return experiments


def _excerpts(experiment: Experiment, terms: list[str]) -> dict[str, Excerpt]:
    # A key mostly repeats the name, so it is shown only for a term that the name lacks.
    for_key = [term for term in terms if not excerpt(experiment.name, [term])]
    return {
        label: found
        for name, label in UNSEEN.items()
        if (found := excerpt(getattr(experiment, name), for_key if name == "key" else terms))
    }


def _sort_into_sections(experiments: QuerySet[Experiment], behind: set[int]) -> dict[int, str]:
    sections = {}
    # Short tests come by the hundred, so each section lists the others first.
    rows = experiments.annotate(quick=cadence.QUICK).order_by("quick", "-created_at", "-id")
    for pk, quick, status, archived, decided, problems in rows.values_list(
        "pk", "quick", "status", "archived_at", "snapshot__needs_decision", "snapshot__problems"
    ):
        troubled = bool(problems) or pk in behind
        sections[pk] = section_for(status, bool(archived), bool(decided), troubled)
        if sections[pk] == "concluded" and quick:
            sections[pk] = "short"
    return sections


def _with_details() -> QuerySet[Experiment]:
    return for_listing(
        Experiment.objects.select_related("metric", "owner", "period", "chosen_arm")
        .defer("members", "targeting")
        .prefetch_related("tags")
    )
