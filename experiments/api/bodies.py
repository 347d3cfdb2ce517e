"""Reading a request's JSON, within the stated limits and whatever its Content-Type says."""

import json
import zlib
from typing import TypeVar

import msgspec
from django.http import HttpRequest
from rest_framework.exceptions import APIException, ParseError

from experiments.limits import MAX_BODY_BYTES, MAX_CONTAINERS, MAX_ENTRIES
from experiments.serving.inputs import error_text

Shape = TypeVar("Shape")


class TooLarge(APIException):
    status_code = 413
    default_detail = (
        f"A body may take at most {MAX_BODY_BYTES // 2**20} MB, also when inflated, and hold at "
        f"most {MAX_CONTAINERS:,} objects and arrays with {MAX_ENTRIES:,} entries. "
        "Send smaller batches."
    )


def read_body(request: HttpRequest, shape: type[Shape]) -> Shape:
    try:
        return _parse(_read_bytes(request) or b"{}", shape)
    except RecursionError:
        raise ParseError("The body is nested too deeply.") from None
    except json.JSONDecodeError as error:
        raise ParseError(f"The body is not JSON: {error}.") from None
    except ValueError as error:
        raise ParseError(error_text(error)) from None


def _read_bytes(request: HttpRequest) -> bytes:
    headers = request.META
    try:
        if length := headers.get("CONTENT_LENGTH"):
            if int(length) > MAX_BODY_BYTES:
                raise TooLarge
            body = request.read()
        elif "HTTP_TRANSFER_ENCODING" in headers:  # Django takes a chunked body for an empty one
            body = headers["wsgi.input"].read(MAX_BODY_BYTES + 1)
        else:
            return b""
        if headers.get("HTTP_CONTENT_ENCODING") == "gzip":
            body = zlib.decompressobj(wbits=31).decompress(body, MAX_BODY_BYTES + 1)
    except (OSError, ValueError, zlib.error) as error:
        raise ParseError(f"The body could not be read: {error}.") from None
    # An empty object takes 2 bytes to send and 64 to hold.
    containers, entries = body.count(b"{") + body.count(b"["), body.count(b",")
    if len(body) > MAX_BODY_BYTES or containers > MAX_CONTAINERS or entries > MAX_ENTRIES:
        raise TooLarge
    return body


def _parse(body: bytes, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        # This parser admits NaN, 1e999 and lone surrogates, so one such item is rejected alone.
        return msgspec.convert(json.loads(body), shape)
