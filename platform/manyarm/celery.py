"""What the worker loads, as `celery --app manyarm.celery`."""

from experiments.services.broker import app

app.autodiscover_tasks(["experiments"])
