"""Teaches drf-spectacular the msgspec shapes, the key scheme and the common errors."""

from dataclasses import is_dataclass
from typing import Any

import msgspec
from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerExtension
from drf_spectacular.plumbing import ComponentIdentity, ResolvedComponent
from drf_spectacular.utils import extend_schema_serializer

ERRORS = {
    "400": "The request is malformed.",
    "401": "The key is missing, unknown or revoked.",
    "403": "The key's scope or origins do not allow this.",
    "404": "There is no such thing.",
    "409": "Not allowed as things stand.",
    "413": "The body is too large.",
    "429": "The key is over its rate. Retry later.",
    "503": "The database is unavailable. Retry.",
}


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = "experiments.api.access.KeyAuthentication"
    name = "key"

    def get_security_definition(self, auto_schema: Any) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer"}


class _MatchingShapes(type):
    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, msgspec.Struct) or is_dataclass(other)


class Shape(metaclass=_MatchingShapes):
    """Any struct or dataclass. An extension must name a base class, and they share none."""


class ShapeExtension(OpenApiSerializerExtension):
    target_class = Shape
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        # Or the reply to a GET on a collection would be described as an array of pages.
        extend_schema_serializer(many=False)(self.target)
        return self.target.__name__

    def get_identity(self, auto_schema: Any, direction: Any) -> ComponentIdentity:
        return ComponentIdentity(self.target.__name__)

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        _, components = msgspec.json.schema_components(
            [self.target], ref_template="#/components/schemas/{name}"
        )
        for name, schema in components.items():
            part = ResolvedComponent(
                name, ResolvedComponent.SCHEMA, schema, ComponentIdentity(name)
            )
            auto_schema.registry.register_on_missing(part)
        return components[self.target.__name__]


class Schema(openapi.AutoSchema):
    def get_request_serializer(self) -> None:
        return None

    def map_parsers(self) -> list[str]:
        return ["application/json"]

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        from .base import Error, KeyedView

        operation = super().get_operation(*args, **kwargs)
        if operation and isinstance(self.view, KeyedView):
            shape: Any = getattr(self.view, "error_shape", Error)
            error = self.resolve_serializer(shape, "response")
            content = {"application/json": {"schema": error.ref}}
            for status, text in ERRORS.items():
                operation["responses"].setdefault(status, {"description": text, "content": content})
        return operation
