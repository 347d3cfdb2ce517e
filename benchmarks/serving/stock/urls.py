"""No key, targeting or lookup of the experiment, so the baseline does less than the product."""

from typing import Any
from zlib import crc32

from django.urls import path
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from .models import Assignment, Experiment, Observation

EXPERIMENT = Experiment.objects.get_or_create(pk=1, key="bench")[0]


class AssignSerializer(serializers.Serializer):
    experiment = serializers.CharField()
    unit = serializers.CharField(max_length=255)
    attributes = serializers.JSONField(required=False)


class ObservationSerializer(serializers.Serializer):
    id = serializers.CharField(max_length=255, source="key")
    unit = serializers.CharField(max_length=255)
    event = serializers.CharField(max_length=200)
    value = serializers.FloatField(required=False)


def _valid(serializer: serializers.BaseSerializer) -> Any:
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


def _fields(asked: dict[str, Any]) -> dict[str, Any]:
    return {"arm": crc32(asked["unit"].encode()) % 4, "attributes": asked.get("attributes")}


@api_view(["POST"])
def assign(request: Request) -> Response:
    asked = _valid(AssignSerializer(data=request.data))
    row, _ = Assignment.objects.get_or_create(
        experiment=EXPERIMENT, unit=asked["unit"], defaults=_fields(asked)
    )
    return Response({"experiment": EXPERIMENT.key, "arm": row.arm})


@api_view(["POST"])
def assign_batch(request: Request) -> Response:
    batch = _valid(AssignSerializer(data=request.data["requests"], many=True))
    rows = [Assignment(experiment=EXPERIMENT, unit=one["unit"], **_fields(one)) for one in batch]
    Assignment.objects.bulk_create(rows, ignore_conflicts=True)
    return Response({"assignments": [{"experiment": EXPERIMENT.key, "arm": r.arm} for r in rows]})


@api_view(["POST"])
def observations(request: Request) -> Response:
    batch = _valid(ObservationSerializer(data=request.data["observations"], many=True))
    Observation.objects.bulk_create([Observation(**one) for one in batch], ignore_conflicts=True)
    return Response({"accepted": len(batch)})


urlpatterns = [
    path("api/v1/assign", assign),
    path("api/v1/assign/batch", assign_batch),
    path("api/v1/observations", observations),
]
