"""Teaches drf-spectacular the msgspec shapes, the key scheme and the common errors."""

from typing import Any

import msgspec
from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.plumbing import ResolvedComponent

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


class Schema(openapi.AutoSchema):
    """In `extend_schema`, a request or response may be any class that msgspec can describe."""

    def _get_serializer(self) -> None:
        return None

    def _get_request_body(self, direction: Any = "request") -> Any:
        shape = self.get_request_serializer()
        if not isinstance(shape, type):
            return super()._get_request_body(direction) if shape else None
        content = self._content(shape)
        needed = any(field.required for field in msgspec.structs.fields(shape))  # type: ignore[arg-type]
        return {"required": needed, "content": content}

    def _get_response_for_code(
        self,
        serializer: Any,
        status_code: Any,
        media_types: Any = None,
        direction: Any = "response",
    ) -> Any:
        if isinstance(serializer, type):
            return {"description": "", "content": self._content(serializer)}
        return super()._get_response_for_code(serializer, status_code, media_types, direction)

    def _get_response_bodies(self, direction: Any = "response") -> Any:
        from .base import Error, KeyedView

        shapes = self.get_response_serializers()
        if isinstance(shapes, type):
            responses = {"200": self._get_response_for_code(shapes, "200")}
        else:
            responses = super()._get_response_bodies(direction)
        if isinstance(self.view, KeyedView):
            content = self._content(getattr(self.view, "error_shape", Error))
            for status, description in ERRORS.items():
                responses.setdefault(status, {"description": description, "content": content})
        return responses

    def _content(self, shape: type) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components(
            [shape], ref_template="#/components/schemas/{name}"
        )
        for name, component in components.items():
            self.registry.register_on_missing(
                ResolvedComponent(name, ResolvedComponent.SCHEMA, component, name)
            )
        return {"application/json": {"schema": schema}}
