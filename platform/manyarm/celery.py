"""What the worker loads, as `celery --app manyarm.celery`."""

from experiments.jobs.broker import app

app.autodiscover_tasks(["experiments"])
