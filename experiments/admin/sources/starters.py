"""Queries to start from. The names of schemas and tables are for a person to change."""

from typing import NamedTuple


class Starter(NamedTuple):
    title: str
    kind: str
    query: str
    usual_delay_hours: int = 6


_GA4_DAYS = """\
FROM `your_project.analytics_123456789.events_*`
WHERE _TABLE_SUFFIX BETWEEN REPLACE({{since}}, '-', '') AND REPLACE({{until}}, '-', '')"""

STARTERS = {
    "orders": Starter(
        "An orders table",
        "observations",
        """\
SELECT id,
       customer_id AS unit,
       'purchase' AS event,
       created_at AS time,
       total AS value
FROM orders""",
    ),
    "segment": Starter(
        "Segment: orders",
        "observations",
        """\
SELECT id,
       COALESCE(user_id, anonymous_id) AS unit,
       event_text AS event,
       timestamp AS time,
       revenue AS value
FROM your_source.order_completed
WHERE received_at >= {{since}}""",
        30,
    ),
    "segment-links": Starter(
        "Segment: sign-ins",
        "links",
        """\
SELECT anonymous_id AS anonymous,
       user_id AS unit,
       received_at AS time
FROM your_source.identifies
WHERE user_id IS NOT NULL AND anonymous_id IS NOT NULL""",
        30,
    ),
    "segment-assignments": Starter(
        "Segment: another tool's test",
        "assignments",
        """\
SELECT COALESCE(user_id, anonymous_id) AS unit,
       variation_name AS arm,
       timestamp AS time
FROM your_source.experiment_viewed
WHERE experiment_id = 'your-test'""",
        30,
    ),
    "ga4": Starter(
        "GA4: purchases",
        "observations",
        f"""\
SELECT NULLIF(ecommerce.transaction_id, '(not set)') AS id,
       COALESCE(user_id, user_pseudo_id) AS unit,
       event_name AS event,
       TIMESTAMP_MICROS(event_timestamp) AS time,
       ecommerce.purchase_revenue AS value
{_GA4_DAYS}
  AND event_name = 'purchase'""",
        54,
    ),
    "ga4-links": Starter(
        "GA4: sign-ins",
        "links",
        f"""\
SELECT user_pseudo_id AS anonymous,
       user_id AS unit,
       TIMESTAMP_MICROS(MAX(event_timestamp)) AS time
{_GA4_DAYS}
  AND user_id IS NOT NULL AND user_pseudo_id IS NOT NULL
GROUP BY user_pseudo_id, user_id, event_date""",
        54,
    ),
}
