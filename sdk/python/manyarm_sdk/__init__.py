"""The Python client for Manyarm: `assign` a unit to an arm, and `track` what it does."""

from .assignment import Assignment
from .asynchronous import AsyncClient, AsyncLocalClient
from .client import Client
from .local import LocalClient
from .outbox import Delivery
from .stores import Store
from .units import Token

__all__ = [
    "Assignment",
    "AsyncClient",
    "AsyncLocalClient",
    "Client",
    "Delivery",
    "LocalClient",
    "Store",
    "Token",
]
