"""The formats of `results.display` as filters, and the parts that pages share."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from django import template
from django.forms import BoundField
from django.utils.html import format_html

from experiments import durations, wording
from experiments.access.roles import role_of
from experiments.admin.design.actions import menu
from experiments.metrics import kinds
from experiments.reports.content import WITHOUT_IDS
from experiments.results import display
from experiments.results.headlines import Headline, headline_for, results_state
from experiments.results.showing import breakdowns
from experiments.results.showing.layout import lay_out
from experiments.stats.results import HealthProblem, Results

register = template.Library()

for _format in (
    *(display.arm_colour, display.number, display.percent, display.chance, display.share),
    *(display.metric_value, display.lift, display.lift_interval),
    *(durations.is_short, wording.amount_of_time, wording.time_span),
    *(display.days, display.elapsed, kinds.before_event, kinds.is_rate, kinds.is_ratio),
    *(kinds.has_total, breakdowns.level_name, breakdowns.still_to_come),
):
    register.filter(_format)
register.filter(role_of)
register.simple_tag(menu, name="experiment_actions")


@register.filter
def without_ids(problem: HealthProblem) -> str:
    text = WITHOUT_IDS.get(problem.check, problem.text)
    return text if text == problem.text else f"{text} Only a product manager is shown ids."


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


@register.inclusion_tag("frame/chart.html")
def chart(spec: dict[str, Any], description: str) -> dict[str, str]:
    """A chart that static/manyarm/charts.js draws. That file describes `spec`."""
    return {"spec": json.dumps(spec, separators=(",", ":")), "description": description}


@register.inclusion_tag("frame/icon.html")
def icon(name: str) -> dict[str, str]:
    return {"name": name}


@register.inclusion_tag("forms/side_by_side.html")
def side_by_side(*fields: BoundField) -> dict[str, Any]:
    return {"fields": fields}


@register.inclusion_tag("results/body.html", takes_context=True)
def results_body(
    context: template.Context,
    results: Results,
    headline: Headline | None = None,
    weights: bool = True,
    plain: bool = False,
) -> dict[str, Any]:
    """The verdict and its evidence.

    `weights=False` leaves out the share of traffic. `plain=True` is for a file's lifts, which are
    plain differences with ranges at the reader's own level.
    """
    request = context.get("request")
    all_arms = request is None or request.GET.get("arms") == "all"
    headline = headline or headline_for(results_state(results))
    return lay_out(results, headline, all_arms) | {
        "weights": weights,
        "plain": plain,
        "experiment": context.get("experiment"),
    }


@register.simple_tag
def split(weights: Sequence[float], only_live: bool = False) -> str:
    """A strip that shows the weights, each in its arm's colour.

    Where arms come and go, colours go to the live ones in turn.
    """
    if only_live:
        weights = [weight for weight in weights if weight]
    edges = enumerate(accumulate(weights))
    stops = ",".join(
        f"{display.arm_colour(index)} 0 {100 * edge:.1f}%"
        for index, edge in edges
        if weights[index]
    )
    return format_html('<span class="ma-split" style="--stops:{}"></span>', stops)
