"""An experiment's lifecycle as actions: GET says what will happen, and POST does it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import prefetch_related_objects
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from experiments.admin.forms.editing import EditingForm
from experiments.admin.forms.refusals import errors_shown_on
from experiments.admin.pages import (
    CHANGE,
    find_experiment,
    front_page,
    posted,
    render_page,
    require,
)
from experiments.design import lifecycle
from experiments.design.transitions import is_offered, why_not_offered
from experiments.errors import Stale
from experiments.models import Experiment
from experiments.results.upkeep.news import is_as_at

from . import action_forms
from .consequences import consequences_of
from .rule_form import RuleForm


@dataclass(frozen=True, kw_only=True)
class Action:
    """Done by its `form`, its own `service`, or else the one of its name in `lifecycle.STEPS`."""

    label: str
    button: str = ""
    icon: str
    effect: str
    effect_always_on: str = ""  # where that differs
    done: str
    service: Callable[[int, str, datetime], Any] | None = None
    form: type[action_forms.ActionForm] | None = None
    permission: str = CHANGE
    in_menu: bool = True
    dangerous: bool = False


ACTIONS = {
    "start": Action(
        label="Start",
        button="Start the experiment",
        icon="play_arrow",
        effect="Units are given arms from their next request. From then on the metric, the method "
        "and the existing arms are fixed, so that the verdict can be trusted.",
        effect_always_on="Units are given arms from their next request. From then on the metric "
        "and the method are fixed, while arms can be added and retired at any time.",
        done="Started. Units are given arms from now on.",
    ),
    "ship": Action(
        label="Ship an arm",
        button="Ship to everyone",
        icon="rocket_launch",
        effect="Everyone who is targeted gets this arm from their next request. You can "
        "roll back to the control at any time.",
        done="Shipped.",
        form=action_forms.ShipForm,
    ),
    "ship_rule": Action(
        label="Ship or edit a rule",
        button="Ship this rule",
        icon="alt_route",
        effect="From their next request, everyone who is targeted gets the arm that this rule "
        "gives them. You can edit it, or roll back to the control, at any time.",
        done="Shipped.",
        form=RuleForm,
    ),
    "roll_back": Action(
        label="Roll back to the control",
        icon="undo",
        effect="Everyone gets the control from their next request.",
        done="Everyone now gets the control.",
        dangerous=True,
    ),
    "pause": Action(
        label="Pause",
        icon="pause",
        effect="Everyone gets the control until you resume, when enrolled units get their own "
        "arms back. Paused days do not count toward the experiment's length, and units that "
        "are still being measured may be left out of the lift.",
        done="Paused. Everyone gets the control.",
    ),
    "resume": Action(
        label="Resume",
        icon="play_arrow",
        effect="Enrolled units get their own arms.",
        done="Resumed.",
    ),
    "close": Action(
        label="Close enrolment",
        icon="door_front",
        effect="New units get the control. Enrolled units keep their arms and are still "
        "measured. Resume to let new units in again.",
        done="Closed enrolment.",
    ),
    "add_arm": Action(
        label="Add an arm",
        button="Add the arm",
        icon="add",
        effect="The new arm gets a fair share of new units, so your application must "
        "already know how to show it. Enrolled units keep their arms, and the results stay valid.",
        effect_always_on="The new arm gets as much traffic as it takes to judge it, so your "
        "application must already know how to show it.",
        done="Added the arm.",
        form=action_forms.AddArmForm,
    ),
    "retire": Action(
        label="Retire an arm",
        button="Retire the arm",
        icon="block",
        effect="Its units get the control from their next request, and the other arms share its "
        "traffic. A retired arm cannot come back or be shipped.",
        effect_always_on="Its units are drawn afresh among the other arms at their next request. "
        "If it is the control, the arm that has been live longest takes its place.",
        done="Retired the arm.",
        form=action_forms.RetireForm,
        dangerous=True,
    ),
    "learnings": Action(
        label="Record what you learned",
        button="Save",
        icon="lightbulb",
        effect="This is shown with the results, and a search on the home page finds it.",
        done="Saved what you learned.",
        form=action_forms.LearningsForm,
    ),
    "dismiss": Action(
        label="Dismiss the problem",
        icon="check",
        effect="The weights move and a verdict can be reached in spite of this problem. If it is "
        "real, that verdict may be wrong. Your name and reason go on record.",
        done="Dismissed the problem.",
        form=action_forms.DismissForm,
        in_menu=False,
        dangerous=True,
    ),
    "update": Action(
        label="Update now",
        icon="refresh",
        effect="The results and weights are worked out afresh, as they are at each scheduled "
        "update.",
        done="",
        service=lambda pk, actor, now: lifecycle.request_update(pk, now, actor),
        in_menu=False,
    ),
    "archive": Action(
        label="Archive",
        icon="archive",
        effect="It leaves the home page. Its results are kept, what it serves does not change, "
        "and you can restore it.",
        done="Archived.",
    ),
    "restore": Action(
        label="Restore",
        icon="unarchive",
        effect="It returns to the home page.",
        done="Restored.",
    ),
    "delete": Action(
        label="Delete the draft",
        icon="delete",
        effect="The draft and its arms are deleted for good. It has collected no data.",
        done="Deleted the draft.",
        service=lifecycle.delete_draft,
        permission="experiments.delete_experiment",
        dangerous=True,
    ),
}


def menu(request: HttpRequest, experiment: Experiment) -> dict[str, Action]:
    prefetch_related_objects([experiment], "arms")
    return {
        name: action
        for name, action in ACTIONS.items()
        if action.in_menu
        and is_offered(experiment, name)
        and request.user.has_perm(action.permission)
    }


def act(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    if action not in ACTIONS:
        raise Http404
    chosen, experiment = ACTIONS[action], find_experiment(pk)
    require(request, chosen.permission)
    prefetch_related_objects([experiment], "arms")
    if reason := why_not_offered(experiment, action):
        messages.error(request, f"“{chosen.label}” does not apply now. {reason}")
        return redirect(front_page(experiment))
    # A button that skips the confirmation may do so only while that has nothing to tell.
    if "unconfirmed" in request.POST and consequences_of(action, experiment):
        return redirect(request.path)
    data = posted(request)
    form = (
        chosen.form(experiment, data, initial=request.GET.dict())
        if chosen.form
        else forms.Form(data)
    )
    if form.is_valid():
        with errors_shown_on(form, locate=getattr(form, "locate", None)):
            with transaction.atomic():
                _refuse_if_stale(pk, request.POST.get("revision"))
                done = _carry_out(action, pk, form, cast(User, request.user))
            messages.success(request, done)
            if action == "delete":
                return redirect("admin:index")
            return redirect("admin:experiments_experiment_change", pk)
    return render_page(
        request,
        getattr(form, "template", "design/action.html"),
        chosen.label,
        experiment=experiment,
        action=chosen,
        form=form,
        consequences=consequences_of(action, experiment),
        # A form that merges edits judges for itself whether its page was stale.
        checks_revision=not isinstance(form, EditingForm),
        back=front_page(experiment),
    )


def _refuse_if_stale(pk: int, revision: str | None) -> None:
    """`revision` is the one that the confirmation was worked out from, if the post says.

    The lock is held until the action commits, so the second of two clicks finds a later one.
    """
    experiment = Experiment.objects.select_for_update(no_key=True).filter(pk=pk).first()
    if experiment is None:
        raise Http404
    if revision and not (revision.isdecimal() and is_as_at(experiment, int(revision[:20]))):
        latest = experiment.activities.first()
        raise Stale(
            "Nothing was done this time: the experiment has changed since the page was opened. "
            + (f"The latest change, by {latest.actor}: {latest.text} " if latest else "")
            + "This page is now up to date. Confirm again if you still mean to."
        )


def _carry_out(name: str, pk: int, form: forms.Form, user: User) -> str:
    """Gives the message that says what was done."""
    action, now = ACTIONS[name], timezone.now()
    if isinstance(form, action_forms.ActionForm):
        form.save(user, now)
        return action.done
    after = (action.service or lifecycle.STEPS[name])(pk, user.get_username(), now)
    return lifecycle.STILL_CLOSED if name == "resume" and after.closed_at else action.done
