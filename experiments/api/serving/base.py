"""What the routes that a public client key may call share."""

import time

from drf_spectacular.utils import extend_schema
from msgspec import Meta

from experiments.api.base import KeyedView
from experiments.limits import MAX_BATCH

BATCH = Meta(max_length=MAX_BATCH)


def now_us() -> int:
    return time.time_ns() // 1000


@extend_schema(tags=["serving"])
class ServingView(KeyedView):
    """These query only through `database.writer`, as they run outside Django's request cycle."""

    scope = "client"
