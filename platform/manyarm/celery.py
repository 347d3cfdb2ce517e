"""What `celery -A manyarm` loads."""

from experiments.services.broker import app

app.autodiscover_tasks(["experiments"])
