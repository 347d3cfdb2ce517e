"""The background work of reports and alerts."""

from experiments.jobs.runs import Job

from . import alerts, deliveries, sending, timing

JOBS = (
    Job("report", sending.send_due_report, due=timing.due_reports, max_attempts=10),
    Job(alerts.AFTER_UPDATE, alerts.after_update, due=alerts.due_updates, max_attempts=10),
    Job(alerts.AFTER_FAILURE, alerts.after_failure, due=alerts.due_failures, max_attempts=10),
    Job(alerts.AFTER_PULL, alerts.after_pull, due=alerts.due_pulls, max_attempts=10),
    Job(deliveries.DELIVER, deliveries.deliver, max_attempts=deliveries.MAX_ATTEMPTS),
    Job("tidy_deliveries", deliveries.tidy, due=deliveries.due_tidying),
)
