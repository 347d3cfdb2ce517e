import itertools
import re

from django.apps import apps
from django.contrib.auth.models import Group, Permission, User
from django.urls import URLResolver, get_resolver

from experiments.admin.design.actions import ACTIONS
from experiments.models import ApiKey, Assignment, ExclusionGroup, Tag
from experiments.transfer.exports import KINDS
from tests.admin.people import url
from tests.design.filling import Form
from tests.factories import make_draft, make_key, make_metric, make_running
from tests.metrics.rows import fill, update

PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>|\(\?P<(\w+)>[^)]*\)")


def routes(patterns, prefix="/"):
    for pattern in patterns:
        route = prefix + str(pattern.pattern).strip("^$")
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
        elif route.startswith("/admin/") and "logout" not in route:
            yield route


def addresses(ids):
    """Every admin route, filled in with each id that exists and each lifecycle action."""
    for route in routes(get_resolver().url_patterns):
        names = [plain or group for plain, group in PARAMETER.findall(route)]
        for values in itertools.product(*(ACTIONS if name == "action" else ids for name in names)):
            yield PARAMETER.sub("{}", route).format(*values)


def everything_stored():
    models = apps.get_models(include_auto_created=True)
    return {
        model._meta.label: list(model._default_manager.order_by("pk").values_list())
        for model in models
        if model._meta.app_label in ("experiments", "auth")
        and model._meta.label != "experiments.Submission"  # a note that a form was sent
    }


def test_a_viewer_changes_nothing_at_any_address(viewer, manager):
    draft, running = make_draft("draft", tags=["tag"]), make_running(arms=("a", "b", "c"))
    group = ExclusionGroup.objects.create(key="g", name="G")
    make_key("client")
    others = (make_metric("unused"), group, Tag.objects.get(), ApiKey.objects.get())
    ids = {row.pk for row in (draft, running, *others, *User.objects.all())}
    edit = Form(manager, url("experiment_edit", draft.pk))
    body = edit.values | {"name": "Changed", "arm": "b", "scope": "client", "role": "Administrator"}
    before = everything_stored()

    posted = {path: viewer.post(path, body).status_code for path in addresses(ids)}

    assert everything_stored() == before
    assert posted[edit.path] == posted[url("experiment_action", running.pk, "pause")] == 403
    manager.post(edit.path, body)
    assert everything_stored() != before


def test_the_roles_cover_every_model_of_the_product(db):
    held = {group.name: set(group.permissions.all()) for group in Group.objects.all()}
    product = set(Permission.objects.filter(content_type__app_label="experiments"))

    def lacking(role, among):
        return {permission.codename for permission in among - held[role]}

    reading = {permission for permission in product if permission.codename.startswith("view_")}
    assert held["Viewer"] <= reading
    assert lacking("Viewer", reading) == {"view_apikey", "view_source"}
    reserved = {"change_apikey", "delete_apikey", "allow_private_channel"}
    reserved |= {"add_source", "change_source", "delete_source"}
    assert lacking("Product manager", product) == reserved
    assert lacking("Administrator", product) == set()


def test_a_product_manager_makes_only_client_keys_and_manages_nobody(manager):
    form = Form(manager, url("experiments_apikey_add"))

    assert "Only an administrator" in form.refused(name="Mine", scope="admin").text
    form.submit(name="Mine")
    assert (
        manager.post(url("experiments_apikey_revoke", ApiKey.objects.get().pk)).status_code == 403
    )
    for name in ("auth_user_change", "auth_user_password"):
        assert manager.post(url(name, User.objects.get().pk)).status_code == 403


def test_each_role_sees_only_the_links_that_it_can_open(viewer, manager, administrator):
    seen = []
    for client in (viewer, manager, administrator):
        sections = client.get(url("index")).context["sidebar_navigation"]
        links = {item["link"] for section in sections for item in section["items"]}
        assert {client.get(link).status_code for link in links} == {200}
        seen.append(links)

    assert seen[0] < seen[1] < seen[2]


def test_a_viewer_gets_summaries_and_no_raw_rows(viewer, manager):
    experiment = make_running()
    fill(experiment, [3, 5], units=20)
    update(experiment, 48)
    units = list(Assignment.objects.values_list("unit", flat=True))

    def exports_of(client):
        links = {kind: url("experiment_export", experiment.pk, kind) for kind in KINDS}
        return {kind for kind, link in links.items() if client.get(link).status_code == 200}

    def sees_units(client):
        page = client.get(url("experiment_live", experiment.pk)).text
        return any(unit in page for unit in units)

    assert (exports_of(viewer), exports_of(manager)) == ({"results", "history"}, set(KINDS))
    assert (sees_units(viewer), sees_units(manager)) == (False, True)
    page = viewer.get(url("experiment_results", experiment.pk)).text
    assert ("/lookup/" in page, page.count("/export/")) == (False, 2)
