"""Routes that define an experiment and move it through its life."""

from datetime import datetime
from typing import Annotated, Any

from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, Meta, UnsetType, defstruct
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.api.listing import Filter, IsSet, by_key, page, paged
from experiments.design import editing, lifecycle
from experiments.design.definitions import describe_experiment
from experiments.design.fields import FIELDS, ArmDefinition
from experiments.design.launching import launch_experiment
from experiments.design.live_arms import set_current_arms
from experiments.design.retired_options import retire_option
from experiments.edits import check_storable
from experiments.limits import MAX_ARMS
from experiments.models import Experiment
from experiments.shapes import Input, Note, Version, given
from experiments.stats import ALL_METHODS
from experiments.stats.aggregates.parts import Option

STATE = (
    *("status", "version", "simulated", "rule"),
    *("created_at", "started_at", "concluded_at", "archived_at"),
)
FILTERS = {
    "status": Filter("status", choices=Experiment.Status.values),
    "tag": Filter("tags__name"),
    "owner": Filter("owner__username", "A username."),
    "metric": Filter("metric__key", "The key of the metric that decides."),
    "group": Filter("group__key", "An exclusion group's key."),
    "method": Filter("method", choices=ALL_METHODS),
    "archived": IsSet("archived_at"),
}
_OPTIONAL = [(name, field.api_type | UnsetType, UNSET) for name, field in FIELDS.items()]
_REQUIRED = [(name, field.api_type) for name, field in FIELDS.items() if field.required]
ExperimentFields: Any = defstruct("ExperimentFields", _OPTIONAL, bases=(Input,), kw_only=True)
NewExperiment: Any = defstruct("NewExperiment", _REQUIRED, bases=(ExperimentFields,), kw_only=True)


class ExperimentToCreate(NewExperiment, kw_only=True):  # type: ignore[call-arg]
    start: bool = False


class ExperimentChanges(ExperimentFields, kw_only=True):  # type: ignore[call-arg]
    version: Version | UnsetType = UNSET


class RuleLine(Input):
    when: dict[str, Any]
    arm: str


class ExperimentDetail(NewExperiment, kw_only=True):  # type: ignore[call-arg]
    arms: list[ArmDefinition]
    status: str
    version: int
    weights: dict[str, float]
    retired_arms: list[str]
    chosen_arm: str | None
    rule: list[RuleLine]
    simulated: bool
    created_at: datetime
    started_at: datetime | None
    concluded_at: datetime | None
    archived_at: datetime | None


class CurrentArms(Input):
    arms: Annotated[list[ArmDefinition], Meta(min_length=1, max_length=MAX_ARMS)]


class Stop(Input):
    arm: str | None = None
    rule: list[RuleLine] = []


class Retirement(Input):
    arm: str | None = None
    factor: str | None = None
    option: Option | None = None
    reason: Note = ""

    def __post_init__(self) -> None:
        if not (self.arm is not None) == (self.factor is None) == (self.option is None):
            raise ValueError("Give either `arm`, or `factor` and `option`")


def _detail(experiment: Experiment) -> dict[str, Any]:
    arms = list(experiment.arms.all())
    weights = experiment.period.weights if experiment.period else ()
    listed = [arm for arm in experiment.listed_arms() if arm.index < len(weights)]
    return {
        **describe_experiment(experiment),
        **{name: getattr(experiment, name) for name in STATE},
        "weights": {arm.key: weights[arm.index] for arm in listed},
        "retired_arms": [arm.key for arm in arms if arm.retired_at],
        "chosen_arm": next((arm.key for arm in arms if arm.pk == experiment.chosen_arm_id), None),
    }


class ExperimentsView(KeyedView):
    @paged("list_experiments", ExperimentDetail, FILTERS)
    def get(self, request: Request) -> HttpResponse:
        rows = Experiment.objects.select_related("metric", "owner", "group", "period")
        rows = rows.prefetch_related(
            "arms", "tags", "secondary_metrics", "guardrails__metric", "testers"
        )
        return page(request, rows, _detail, FILTERS)

    @extend_schema(
        operation_id="create_experiment",
        request=ExperimentToCreate,
        responses={201: ExperimentDetail, 200: ExperimentDetail},
    )
    def post(self, request: Request) -> HttpResponse:
        """Create a draft. The first arm, or each factor's first option, is the control.

        With `start` it is started too, and a repeat of the call answers 200 and changes nothing.
        """
        values = given(self.read(ExperimentToCreate))
        if values.pop("start", False):
            experiment, is_new = launch_experiment(values, self.actor, timezone.now())
            return reply(_detail(experiment), 201 if is_new else 200)
        return reply(_detail(editing.create_experiment(values, self.actor, timezone.now())), 201)


class ExperimentView(KeyedView):
    @extend_schema(operation_id="get_experiment", responses=ExperimentDetail)
    def get(self, request: Request, key: str) -> HttpResponse:
        return reply(_detail(by_key(Experiment, key)))

    @extend_schema(
        operation_id="edit_experiment", request=ExperimentChanges, responses=ExperimentDetail
    )
    def patch(self, request: Request, key: str) -> HttpResponse:
        """An edit that would spoil a started experiment is refused, with the reason."""
        values = given(self.read(ExperimentChanges))
        version = values.pop("version", None)
        experiment = editing.edit_experiment(
            by_key(Experiment, key).pk, values, self.actor, timezone.now(), version=version
        )
        return reply(_detail(experiment))

    @extend_schema(operation_id="delete_draft", responses={204: None})
    def delete(self, request: Request, key: str) -> HttpResponse:
        lifecycle.delete_draft(by_key(Experiment, key).pk, self.actor, timezone.now())
        return HttpResponse(status=204)


class ActionView(KeyedView):
    step = ""

    @extend_schema(request=None, responses=ExperimentDetail)
    def post(self, request: Request, key: str) -> HttpResponse:
        """In force for the next request."""
        change = lifecycle.STEPS[self.step]
        return reply(_detail(change(by_key(Experiment, key).pk, self.actor, timezone.now())))


class StopView(KeyedView):
    @extend_schema(operation_id="stop_experiment", request=Stop, responses=ExperimentDetail)
    def post(self, request: Request, key: str) -> HttpResponse:
        """Serve everyone the arm that is named, else the verdict's arm or rule, else the control.

        With `rule`, a unit gets the arm of the first line that it meets, and otherwise `arm`.
        """
        experiment, body = by_key(Experiment, key), self.read(Stop)
        lines = list(map(given, body.rule))
        shipped = lifecycle.ship(experiment.pk, body.arm, self.actor, timezone.now(), lines)
        return reply(_detail(shipped))


class ArmsView(KeyedView):
    @extend_schema(operation_id="add_arm", request=ArmDefinition, responses={201: ExperimentDetail})
    def post(self, request: Request, key: str) -> HttpResponse:
        """Add an arm. In a running experiment it gets a fair start."""
        experiment, arm = by_key(Experiment, key), given(self.read(ArmDefinition))
        return reply(_detail(editing.add_arm(experiment.pk, arm, self.actor, timezone.now())), 201)

    @extend_schema(operation_id="set_arms", request=CurrentArms, responses=ExperimentDetail)
    def put(self, request: Request, key: str) -> HttpResponse:
        """Make these an always-on experiment's live arms. A repeat changes nothing.

        New keys are added, retired ones come back, and those left out are retired.
        """
        experiment, arms = by_key(Experiment, key), list(map(given, self.read(CurrentArms).arms))
        return reply(_detail(set_current_arms(experiment.pk, arms, self.actor, timezone.now())))


class RetireView(KeyedView):
    @extend_schema(operation_id="retire_arm", request=Retirement, responses=ExperimentDetail)
    def post(self, request: Request, key: str) -> HttpResponse:
        """Take out an arm, or every arm that has one option. Their units get the control."""
        experiment, body = by_key(Experiment, key), self.read(Retirement)
        check_storable(given(body))
        why = (body.reason, self.actor, timezone.now())
        if body.factor is None or body.option is None:
            changed = lifecycle.retire(experiment.pk, body.arm or "", *why)
        else:
            changed = retire_option(experiment.pk, body.factor, body.option, *why)
        return reply(_detail(changed))
