"""Slack's incoming webhooks.

People's text goes only into plain-text blocks, since Slack's markup has no escape for * or _.
"""

import math
import re
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

import msgspec
from django.conf import settings
from django.urls import reverse

from experiments.jobs.runs import GiveUp, TryAgain
from experiments.models.reports import Channel, Delivery
from experiments.reports import cards, outbound
from experiments.reports.content import Content, Entry, one_line

LABEL = "Slack"
MAX_BLOCKS = 50
MAX_SECTION = 3_000
MAX_HEADER = 150
MAX_BYTES = 12_000  # Slack answers msg_blocks_too_long from about 13,000 characters in all
LIST_BYTES = 1_800
LAST_BLOCK_BYTES = 600
BAR = 6
Block = dict[str, Any]


def send(channel: Channel, content: Content, delivery: Delivery) -> None:
    page = reverse("admin:experiments_delivery_change", args=[delivery.pk])
    body = msgspec.json.encode(compose(content, settings.MANYARM_URL + page, str(delivery.uuid)))
    reply = outbound.post(channel.url, body, {}, allow_private=channel.allow_private)
    if 200 <= reply.status < 300:
        return
    # Only a code such as channel_not_found is repeated: any other text might quote the URL.
    code = reply.body.decode() if re.fullmatch(rb"[a-z]+(_[a-z]+){1,5}", reply.body) else ""
    text = f"Slack answered {reply.status} {'' if code in channel.url else code}".strip() + "."
    if reply.status in (408, 429) or reply.status >= 500:
        raise TryAgain(text, reply.retry_after)
    raise GiveUp(text)


def compose(content: Content, url: str, delivery_id: str) -> dict[str, Any]:
    blocks = [_header(content.title), _section([content.summary, cards.dateline(content)])]
    for heading, items in cards.lists(content).items():
        blocks += _list(heading, items)
    message = {"text": _clip(content.subject, 300), "mrkdwn": False, "blocks": blocks}

    left_out = len(content.experiments)
    for entry in content.experiments:
        card = list(_card(entry, content.time_zone))
        size = len(msgspec.json.encode([message, card])) + LAST_BLOCK_BYTES
        if len(blocks) + len(card) >= MAX_BLOCKS or size > MAX_BYTES:
            break
        blocks += card
        left_out -= 1
    label = f"{left_out} more in the full report" if left_out else "Open in Manyarm"
    blocks.append(_note(f"<{url}|{label}> · {delivery_id}"))
    return message


def _card(entry: Entry, time_zone: str) -> Iterator[Block]:
    card = cards.card_for(entry, time_zone)
    lines = [entry.headline.sentence, *card.findings]
    for row in card.rows:
        filled = math.ceil(abs(row.bar) * BAR)
        sign = "▼" if row.bar < 0 else "▲" if row.bar else "●"
        lines.append(f"{sign} {'█' * filled}{'░' * (BAR - filled)} {cards.row_line(row)}")
    yield _header(entry.name)
    yield _section(
        [*lines, *card.problems, *card.notes, card.facts, *card.description.splitlines()]
    )
    yield _note(f"<{entry.url}|Results>")


def _list(heading: str, items: list[str]) -> list[Block]:
    lines: list[str] = []
    for index, item in enumerate(items):
        line = f"• {item[:300]}{'…' * (len(item) > 300)}"
        if len(escape("\n".join([*lines, line]), quote=False).encode()) > LIST_BYTES:
            lines.append(f"and {len(items) - index} more")
            break
        lines.append(line)
    title = {"type": "section", "text": {"type": "mrkdwn", "text": f"*{heading}*"}}
    return [title, _section(lines)]


def _header(text: str) -> Block:
    return {"type": "header", "text": _plain(one_line(text), MAX_HEADER)}


def _section(lines: Iterable[str]) -> Block:
    return {"type": "section", "text": _plain("\n".join(map(one_line, lines)), MAX_SECTION)}


def _note(markup: str) -> Block:
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}]}


def _plain(text: str, limit: int) -> Block:
    return {"type": "plain_text", "text": _clip(text, limit) or "…", "emoji": False}


def _clip(text: str, limit: int) -> str:
    """Escaped, and within `limit` bytes, which also keeps it within that many characters."""
    encoded = escape(text, quote=False).encode()
    if len(encoded) <= limit:
        return encoded.decode()
    return re.sub(r"&[a-z]*\Z", "", encoded[: limit - 3].decode(errors="ignore")) + "…"
