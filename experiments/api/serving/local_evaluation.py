"""The two routes behind an SDK that evaluates in its own process."""

from typing import Annotated, Any

from django.http import HttpResponse
from django.utils.cache import get_conditional_response
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request

from experiments.api.base import KeyedView, reply
from experiments.serving import local_assignments, sdk_config
from experiments.serving.local_assignments import ExposureItem, ExposureReceipt

from .base import BATCH, now_us


class Exposures(Struct):
    exposures: Annotated[list[ExposureItem], BATCH]


class UncheckedExposures(Exposures):
    """Items are checked one at a time, so that a bad one is rejected alone."""

    exposures: Annotated[list[Any], BATCH]


@extend_schema(tags=["local evaluation"])
class ConfigView(KeyedView):
    scope = "server"

    @extend_schema(operation_id="get_config", responses={200: sdk_config.Config, 304: None})
    def get(self, request: Request) -> HttpResponse:
        """Every experiment's rules. The Manyarm-Time header is this server's clock."""
        content, etag = sdk_config.current_config()
        response = get_conditional_response(request._request, etag) or HttpResponse(
            content, content_type="application/json"
        )
        response["ETag"] = etag
        response["Cache-Control"] = "no-store"  # A cached copy would carry an old time.
        response["Manyarm-Time"] = now_us()
        return response


@extend_schema(tags=["local evaluation"])
class ExposuresView(KeyedView):
    scope = "server"

    @extend_schema(operation_id="record_exposures", request=Exposures, responses=ExposureReceipt)
    def post(self, request: Request) -> HttpResponse:
        """Enrol units that were assigned locally. A unit's first arm stands."""
        exposures = self.read(UncheckedExposures).exposures
        return reply(local_assignments.record_exposures(exposures, now_us()))
