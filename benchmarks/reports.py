"""How long a digest takes to build and render, and how large each form of it is.

python -m benchmarks.reports [FOLDER]     # FOLDER receives each email as HTML
"""

import os
import secrets
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import django
import msgspec
import numpy as np

SIZES = (1, 50, 200)
REPEATS = 5
LAUNCH = datetime(2026, 3, 2, 12, tzinfo=UTC)
SINCE, NOW = LAUNCH + timedelta(days=2), LAUNCH + timedelta(days=9)
PLACES = ("Checkout", "Search", "Pricing page", "Onboarding", "Basket", "Home page", "Sign-up")
CHANGES = ("button colour", "headline", "layout", "delivery promise", "photo size", "reviews")
ARMS = ("Current", "Shorter copy", "Green", "Larger", "With badge")


def add_experiment(number: int, rng: np.random.Generator) -> None:
    """Two to five arms and 400 units an arm, with two real updates a week apart."""
    from experiments.design import editing, lifecycle
    from experiments.models import Assignment, Observation
    from experiments.models.fields import to_microseconds
    from experiments.results import updates

    arms = ARMS[: rng.integers(2, 6)]
    values = {
        "key": f"test-{number}",
        "name": f"{rng.choice(PLACES)}: {rng.choice(CHANGES)} {number + 1}",
        "metric": "purchase",
        "practical_difference": 0.01,
        "ask_first": number % 2 == 0,
        "arms": [{"key": f"arm-{index}", "name": name} for index, name in enumerate(arms)],
    }
    draft = editing.create_experiment(values, "benchmark", LAUNCH)
    experiment = lifecycle.start(draft.pk, "benchmark", LAUNCH)
    rates = rng.normal(0.2, 0.025, len(arms))
    for start, end in ((LAUNCH, SINCE), (NOW - timedelta(hours=26), NOW)):
        experiment.refresh_from_db()
        period, at = experiment.period, to_microseconds(start) + 1
        chosen = rng.choice(len(arms), 200 * len(arms), p=period.weights).tolist()
        units = {f"{number}-{at}-{index}": arm for index, arm in enumerate(chosen)}
        Assignment.objects.bulk_create(
            Assignment(experiment=experiment, unit=u, arm=arm, period=period.number, exposed_us=at)
            for u, arm in units.items()
        )
        Observation.objects.bulk_create(
            Observation(unit=unit, event="purchase", occurred_us=at + 1)
            for unit, arm in units.items()
            if rng.random() < rates[arm]
        )
        updates.update_experiment(experiment.pk, end)


def measure(size: int, folder: Path | None) -> str:
    from experiments.models.reports import Delivery, Message
    from experiments.reports import digests, mail
    from experiments.reports.channels import slack

    delivery, timings = Delivery(recipient="ana@example.com", message=Message(kind="report")), []
    for _ in range(REPEATS):
        marks = [time.perf_counter()]
        content = digests.current_digest(None, NOW)
        marks.append(time.perf_counter())
        email = mail.compose(content, delivery)
        email.message().as_bytes()
        marks.append(time.perf_counter())
        message = slack.compose(content, "https://manyarm.example.com/", str(delivery.uuid))
        marks.append(time.perf_counter())
        timings.append([*np.diff(marks), marks[-1] - marks[0]])
    assert len(content.experiments) == size
    html = email.alternatives[0].content
    if folder:
        (folder / f"digest-{size}.html").write_text(html)
    cells = [
        size,
        *(f"{1000 * statistics.median(column):.0f}" for column in zip(*timings, strict=True)),
        f"{len(html.encode()) / 1000:.1f}",
        html.count("<h3"),
        len(message["blocks"]),
        max(len(block["text"]["text"]) for block in message["blocks"] if "text" in block),
        f"{len(msgspec.json.encode(message)) / 1000:.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    with tempfile.TemporaryDirectory() as data:
        os.environ.pop("DATABASE_URL", None)
        os.environ |= {
            "DJANGO_SETTINGS_MODULE": "manyarm.settings",
            "MANYARM_DATA_DIR": data,
            "MANYARM_SECRET_KEY": secrets.token_hex(32),
        }
        django.setup()
        from experiments.metrics.editing import create_metric
        from manyarm.operations import installation

        installation.prepare_tables()
        metric = {"key": "purchase", "name": "Purchase", "kind": "conversion", "event": "purchase"}
        create_metric(metric, "benchmark", LAUNCH)
        print(
            "| experiments | build ms | email ms | Slack ms | all ms | HTML KB | in full "
            "| Slack blocks | longest section | Slack KB |\n" + "| --- " * 10 + "|"
        )
        rng = np.random.default_rng(7)
        for number in range(max(SIZES)):
            add_experiment(number, rng)
            if number + 1 in SIZES:
                print(measure(number + 1, Path(sys.argv[1]) if sys.argv[1:] else None), flush=True)


if __name__ == "__main__":
    main()
