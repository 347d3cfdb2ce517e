"""A report or alert as HTML for mail clients, as plain text and as CSV."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import mark_safe

from experiments.transfer.writing import csv_chunks

from . import cards
from .content import REPORT, Content, Entry, one_line

# Gmail clips HTML past about 102 KB, which would hide the unsubscribe link.
MAX_HTML_BYTES = 96_000
FRAME_BYTES = 4_000
COLUMNS = (
    *("experiment", "name", "description", "status", "simulated", "updated_at", "metric"),
    *("verdict", "verdict_text", "health", "arm", "arm_name", "units", "total", "mean"),
    *("lift", "lift_low", "lift_high", "relative_lift", "chance_best", "weight", "retired"),
)


def as_html(content: Content, unsubscribe_url: str = "", *, whole: bool = False) -> str:
    """Unless `whole`, experiments that do not fit shrink to a line, and then to a count."""
    room = float("inf") if whole else MAX_HTML_BYTES - FRAME_BYTES
    entries = content.experiments
    reported = entries if content.kind == REPORT else ()
    deciding = [entry for entry in reported if entry.to_decide]
    changed = [entry for entry in reported if entry.changes]
    decisions = _fitting((_line(entry, entry.to_decide) for entry in deciding), room / 6)
    changes = _fitting((_line(entry, entry.changes) for entry in changed), room / 6)
    saved = [cards.saving_line(saving) for saving in content.saved]
    room -= _size(decisions) + _size(changes) + _size(saved)

    lines = [_line(entry, [entry.headline.sentence]) for entry in entries]
    # Each card replaces its line, while the lines keep up to half of the room.
    full: list[str] = []
    for index, entry in enumerate(entries):
        card = _card(content, entry)
        if _size([card]) + min(_size(lines[index + 1 :]), MAX_HTML_BYTES / 2) > room:
            break
        full.append(card)
        room -= _size([card])
    brief = _fitting(lines[len(full) :], room)
    context = {
        "content": content,
        "dateline": cards.dateline(content),
        "decisions": decisions,
        "more_decisions": len(deciding) - len(decisions),
        "changes_heading": cards.changes_heading(content),
        "changes": changes,
        "more_changes": len(changed) - len(changes),
        "new_units": [cards.new_units_line(content)] if reported else [],
        "saved": saved,
        "unsubscribe_url": unsubscribe_url,
        "cards": full,
        "brief": brief,
        "left_out": len(entries) - len(full) - len(brief),
    }
    return _render("email.html", context)


def as_text(content: Content, unsubscribe_url: str = "") -> str:
    blocks = [[content.title, cards.dateline(content)], [content.summary]]
    for heading, items in cards.lists(content).items():
        blocks.append([heading, *(f"- {item}" for item in items)])
    for entry in content.experiments:
        card = cards.card_for(entry, content.time_zone)
        blocks.append(
            [
                *(entry.name, card.facts, *card.description.splitlines()),
                *(entry.headline.sentence, *card.findings),
                *(f"- {cards.row_line(row)}" for row in card.rows),
                *(*card.problems, *card.notes, entry.url),
            ]
        )
    if unsubscribe_url:
        blocks.append([f"Unsubscribe: {unsubscribe_url}"])
    return "\n\n".join("\n".join(map(one_line, block)) for block in blocks) + "\n"


def as_csv(content: Content) -> bytes:
    """One row for every arm of every experiment, unrounded."""
    return b"".join(csv_chunks(_csv_rows(content)))


def csv_name(content: Content) -> str:
    return f"manyarm-{cards.local(content.at, content.time_zone):%F}.csv"


def _csv_rows(content: Content) -> Iterator[tuple[object, ...]]:
    yield COLUMNS
    for entry in content.experiments:
        results = entry.results
        shared = (
            *(entry.key, entry.name, entry.description, entry.status, entry.simulated),
            entry.updated_at and entry.updated_at.isoformat(timespec="seconds"),
            results.metric and results.metric.key,
            *(results.verdict.kind, results.verdict.text),
            "; ".join(problem.title for problem in results.health if not problem.dismissed),
        )
        for arm in results.arms:
            yield (
                *(*shared, arm.key, arm.name, arm.units, arm.total, arm.mean, arm.lift),
                *(arm.lift_interval or (None, None)),
                *(arm.relative_lift, arm.chance_best, arm.weight, arm.retired),
            )


def _line(entry: Entry, sentences: Iterable[str]) -> str:
    return _render("email_line.html", {"entry": entry, "text": " ".join(sentences)})


def _card(content: Content, entry: Entry) -> str:
    card = cards.card_for(entry, content.time_zone)
    rows = []
    for row in card.rows:  # percentages of the bar's track, which has zero in the middle
        length = math.ceil(abs(row.bar) * 48)
        rows.append((row, 50 - length * (row.bar < 0), length))
    repeated = entry.headline.sentence in content.summary and len(content.experiments) == 1
    return _render("email_card.html", {"card": card, "rows": rows, "repeated": repeated})


def _render(name: str, context: dict[str, Any]) -> str:
    """Without the template's indentation, which would count towards the size."""
    lines = render_to_string(f"reports/{name}", context).splitlines()
    return mark_safe("\n".join(filter(None, map(str.strip, lines))))


def _size(parts: Iterable[str]) -> int:
    return sum(len(part.encode()) for part in parts)


def _fitting(parts: Iterable[str], room: float) -> list[str]:
    kept = []
    for part in parts:
        room -= _size([part])
        if room < 0:
            break
        kept.append(part)
    return kept
