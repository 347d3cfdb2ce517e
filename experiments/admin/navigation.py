"""The sidebar. A person sees only the links that their role may open."""

from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse

from .pages import VIEW


class Link(NamedTuple):
    title: str
    icon: str
    route: str
    permission: str


def _to_list(title: str, icon: str, model: str, app: str = "experiments") -> Link:
    return Link(title, icon, f"admin:{app}_{model}_changelist", f"{app}.view_{model}")


SECTIONS = {
    "": [
        Link("Home", "home", "admin:index", VIEW),
        Link(
            "New experiment",
            "add_circle",
            "admin:experiments_experiment_add",
            "experiments.add_experiment",
        ),
        _to_list("Metrics", "straighten", "metric"),
        Link("Analyse a file", "upload_file", "admin:analyze_file", "experiments.add_import"),
        Link("Look up a unit", "person_search", "admin:unit_lookup", VIEW),
        _to_list("History", "history", "activity"),
    ],
    "Reporting": [
        _to_list("Reports", "schedule_send", "schedule"),
        _to_list("Channels", "forum", "channel"),
        _to_list("Deliveries", "outbox", "delivery"),
    ],
    "Manage": [
        _to_list("Imports", "download", "import"),
        _to_list("Exclusion groups", "call_split", "exclusiongroup"),
        _to_list("Tags", "label", "tag"),
        _to_list("API keys", "key", "apikey"),
        _to_list("People", "group", "user", app="auth"),
        Link("Erase a unit", "person_remove", "erase_unit", "auth.delete_user"),
    ],
}


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    sections: dict[str, list[dict[str, Any]]] = {
        section: [
            {"title": link.title, "icon": link.icon, "link": reverse(link.route), "active": False}
            for link in links
            if request.user.has_perm(link.permission)
        ]
        for section, links in SECTIONS.items()
    }
    # Every address starts with the home page's, so the longest match is the current page.
    items = [item for items in sections.values() for item in items]
    if above := [item for item in items if request.path.startswith(item["link"])]:
        max(above, key=lambda item: len(item["link"]))["active"] = True
    return [{"title": title, "items": items} for title, items in sections.items()]
