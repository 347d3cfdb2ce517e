"""OpenFeature's remote evaluation protocol. A flag is an experiment, and a variant an arm."""

from typing import Annotated, Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from msgspec import UNSET, Meta, Struct
from rest_framework.exceptions import NotFound, ParseError
from rest_framework.request import Request

from experiments.api.access import spend
from experiments.api.base import Error, reply, reply_if_changed
from experiments.serving import cache
from experiments.serving.assignments import AssignReply, AssignRequest, assign

from .base import ServingView, now_us
from .flag_values import flag_value

STANDARD_REASONS = {
    "assigned": "SPLIT",
    "preview": "SPLIT",
    "tester": "TARGETING_MATCH",
    "concluded": "STATIC",
    "draft": "DISABLED",
    "paused": "DISABLED",
}


class FlagRequest(Struct):
    context: dict[str, Any] | None = None


class Flag(Struct):
    key: str
    variant: str | None
    reason: str
    metadata: dict[str, str | int | bool]
    value: Annotated[Any, Meta(description="Left out if the caller's default applies.")] = UNSET


class Flags(Struct):
    flags: list[Flag]


class FlagError(Struct, rename="camel", omit_defaults=True):
    error_code: str
    error_details: str
    key: str | None = None


class OfrepView(ServingView):
    error_shape = FlagError
    error_code = "PARSE_ERROR"

    def assign_request(self, key: str, enrol: bool) -> AssignRequest:
        attributes = self.read(FlagRequest).context or {}
        unit = attributes.pop("targetingKey", None)
        if type(unit) not in (str, int) or unit == "":
            self.error_code = "TARGETING_KEY_MISSING"
            raise ParseError("Put the unit's id in the context as targetingKey.")
        try:
            return AssignRequest(key, unit, attributes, enrol)
        except ValueError as error:
            self.error_code = "INVALID_CONTEXT"
            raise ParseError(str(error)) from None

    def error_body(self, status: int, error: Error) -> FlagError:
        code = {400: self.error_code, 404: "FLAG_NOT_FOUND"}.get(status, "GENERAL")
        return FlagError(code, error.error, self.kwargs.get("key"))


class FlagView(OfrepView):
    @extend_schema(operation_id="evaluate_flag", request=FlagRequest, responses=Flag)
    def post(self, request: Request, key: str) -> HttpResponse:
        """Assign, as `/assign` does. The value is the arm's payload, in one type for all arms."""
        spend(self.credential, 1)
        (answer,) = assign([self.assign_request(key, enrol=True)], now_us())
        if answer.arm is None:
            raise NotFound("No experiment has this key.")
        return reply(_flag(answer))


class FlagsView(OfrepView):
    @extend_schema(
        operation_id="evaluate_flags", request=FlagRequest, responses={200: Flags, 304: None}
    )
    def post(self, request: Request) -> HttpResponse:
        """Every started experiment. Providers poll this, so it enrols no one."""
        asked = self.assign_request("all", enrol=False)
        requests = [
            AssignRequest(served.key, asked.unit, asked.attributes, enrol=False)
            for served in cache.current().experiments()
            if served.status != "draft"
        ]
        spend(self.credential, len(requests))
        return reply_if_changed(request, Flags([_flag(one) for one in assign(requests, now_us())]))


def _flag(answer: AssignReply) -> Flag:
    metadata: dict[str, str | int | bool] = {"enrolled": answer.enrolled, "reason": answer.reason}
    if answer.period is not None:
        metadata["period"] = answer.period
    served = cache.current().experiment(answer.experiment)
    value = flag_value(answer.arm, answer.payload, served.arms if served else [])
    reason = STANDARD_REASONS.get(answer.reason, "UNKNOWN")  # the protocol's list has no DEFAULT
    return Flag(answer.experiment, answer.arm, reason, metadata, value)
