"""The sidebar. A person sees only the links that their role may open."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

# Title, icon, route, and the permission that opening it takes.
SECTIONS = {
    "": [
        ("Experiments", "science", "index", "experiments.view_experiment"),
        (
            "New experiment",
            "add_circle",
            "experiments_experiment_add",
            "experiments.add_experiment",
        ),
        ("Metrics", "straighten", "experiments_metric_changelist", "experiments.view_metric"),
    ],
    "Manage": [
        (
            "Exclusion groups",
            "call_split",
            "experiments_exclusiongroup_changelist",
            "experiments.view_exclusiongroup",
        ),
        ("Tags", "label", "experiments_tag_changelist", "experiments.view_tag"),
        ("API keys", "key", "experiments_apikey_changelist", "experiments.view_apikey"),
        ("People", "group", "auth_user_changelist", "auth.view_user"),
    ],
}


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    sections: dict[str, list[dict[str, Any]]] = {
        section: [
            {"title": title, "icon": icon, "link": reverse(f"admin:{route}"), "active": False}
            for title, icon, route, permission in links
            if request.user.has_perm(permission)
        ]
        for section, links in SECTIONS.items()
    }
    # Every address starts with the home page's, so the longest match is the current page.
    links = [link for items in sections.values() for link in items]
    above = [link for link in links if request.path.startswith(link["link"])]
    if above:
        max(above, key=lambda link: len(link["link"]))["active"] = True
    return [{"title": title, "items": items} for title, items in sections.items()]
