"""Observations through the API, dated in hours since launch."""

from tests.metrics.rows import at


def send(api, *observations, **more):
    response = api.post("/api/v1/observations", {"observations": observations, **more})
    assert response.status_code == 200, response.content
    return response.json()


def order(value, hours=2, **fields):
    """Ann's purchase number 1. With `hours` of None it has no timestamp."""
    dated = {} if hours is None else {"timestamp": at(hours).isoformat()}
    return {"unit": "ann", "event": "purchase", "id": 1, "value": value} | dated | fields
