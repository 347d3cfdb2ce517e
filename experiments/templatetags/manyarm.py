"""The formats of `reports.display` as filters, and the parts that pages share."""

import json
from typing import Any

from django import template

from experiments.reports import display

register = template.Library()

for _format in (
    *(display.arm_colour, display.number, display.percent, display.chance, display.share),
    *(display.metric_value, display.metric_change, display.lift, display.lift_interval),
    display.days,
):
    register.filter(_format)


@register.inclusion_tag("admin/manyarm/chart.html")
def chart(spec: dict[str, Any], description: str) -> dict[str, str]:
    """A chart that static/manyarm/charts.js draws. That file describes `spec`."""
    return {"spec": json.dumps(spec, separators=(",", ":")), "description": description}


@register.inclusion_tag("admin/manyarm/icon.html")
def icon(name: str) -> dict[str, str]:
    return {"name": name}


@register.inclusion_tag("results/body.html")
def results_body(results: Any) -> dict[str, Any]:
    return {"results": results}
