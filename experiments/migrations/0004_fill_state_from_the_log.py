"""Release 0.1.0 kept some state only in its activity log.

This is apart from the new columns, as PostgreSQL cannot index a table that has checks pending.
"""

from typing import Any

from django.conf import settings
from django.db import migrations

AUTOMATIC = "Automatic update"


def fill_state(apps: Any, schema_editor: Any) -> None:
    for experiment in apps.get_model("experiments", "Experiment").objects.only("paused_at"):
        _fill_pauses(experiment)
        _fill_automatic_steps(experiment, apps.get_model("experiments", "Message"))
        log = experiment.activities
        experiment.erasures = log.filter(kind="erased").count()
        experiment.expired_at = log.filter(kind="expired").values_list("at", flat=True).first()
        experiment.save(update_fields=["erasures", "expired_at"])

    log = apps.get_model("experiments", "Activity").objects
    if added := log.filter(kind="demo_added").first():
        apps.get_model("experiments", "Installation").objects.create(demo_added_at=added.at)
    latest = dict(log.filter(kind="reset_requested").order_by("at").values_list("actor", "at"))
    requests = apps.get_model("experiments", "PasswordRequest").objects
    for user in apps.get_model(settings.AUTH_USER_MODEL).objects.filter(username__in=latest):
        requests.create(user=user, requested_at=latest[user.username])


def _fill_pauses(experiment: Any) -> None:
    open_pauses = experiment.pauses.filter(ended_at=None)
    steps = experiment.activities.filter(kind__in=["paused", "resumed", "concluded"])
    for step in steps.order_by("at", "id"):
        if step.kind == "paused":
            experiment.pauses.create(started_at=step.at)
        else:
            open_pauses.update(ended_at=step.at)
    if experiment.paused_at and not open_pauses.exists():  # it came from a bundle, with no log
        experiment.pauses.create(started_at=experiment.paused_at)


def _fill_automatic_steps(experiment: Any, message_model: Any) -> None:
    for step in experiment.activities.filter(actor=AUTOMATIC, kind="concluded"):
        for update in experiment.snapshots.filter(taken_at=step.at).reverse()[:1]:
            shipped = experiment.arms.filter(key=update.results_json["verdict"]["arm"])
            shipped.update(shipped_by=update)
    for step in experiment.activities.filter(actor=AUTOMATIC, kind="arm_retired"):
        arm = experiment.arms.get(key=step.changes["arm"][0])
        arm.retired_by = experiment.snapshots.filter(taken_at=step.at).first()
        arm.save(update_fields=["retired_by"])
        # An alert's key keeps it from being sent twice, and now names the arm.
        alert = message_model.objects.filter(key=f"arm_retired:{experiment.pk}:{step.pk}")
        alert.update(key=f"arm_retired:{experiment.pk}:arm-{arm.index}")


class Migration(migrations.Migration):
    dependencies = [("experiments", "0003_state_apart_from_the_log")]
    operations = [migrations.RunPython(fill_state, migrations.RunPython.noop)]
