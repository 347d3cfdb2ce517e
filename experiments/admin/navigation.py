"""The sidebar. A person sees only the links that their role may open."""

from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse

from .routes import PERMISSIONS


class Link(NamedTuple):
    title: str
    icon: str
    route: str


SECTIONS = {
    "": [
        Link("Home", "home", "admin:index"),
        Link("New experiment", "add_circle", "admin:experiments_experiment_add"),
        Link("Metrics", "straighten", "admin:experiments_metric_changelist"),
        Link("Analyse a file", "upload_file", "admin:analyze_file"),
        Link("Look up a unit", "person_search", "admin:unit_lookup"),
        Link("History", "history", "admin:experiments_activity_changelist"),
    ],
    "Reporting": [
        Link("Reports", "schedule_send", "admin:experiments_schedule_changelist"),
        Link("Channels", "forum", "admin:experiments_channel_changelist"),
        Link("Deliveries", "outbox", "admin:experiments_delivery_changelist"),
    ],
    "Manage": [
        Link("Sources", "database", "admin:experiments_source_changelist"),
        Link("Imports", "download", "admin:experiments_import_changelist"),
        Link("Exclusion groups", "call_split", "admin:experiments_exclusiongroup_changelist"),
        Link("Tags", "label", "admin:experiments_tag_changelist"),
        Link("API keys", "key", "admin:experiments_apikey_changelist"),
        Link("People", "group", "admin:auth_user_changelist"),
        Link("Erase a unit", "person_remove", "erase_unit"),
    ],
}


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    sections: dict[str, list[dict[str, Any]]] = {
        section: [
            {"title": link.title, "icon": link.icon, "link": reverse(link.route), "active": False}
            for link in links
            if request.user.has_perm(PERMISSIONS[link.route])
        ]
        for section, links in SECTIONS.items()
    }
    # Every address starts with the home page's, so the longest match is the current page.
    items = [item for items in sections.values() for item in items]
    if above := [item for item in items if request.path.startswith(item["link"])]:
        max(above, key=lambda item: len(item["link"]))["active"] = True
    return [{"title": title, "items": items} for title, items in sections.items()]
