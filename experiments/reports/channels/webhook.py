"""JSON, signed to the Standard Webhooks scheme."""

import base64
import hmac
import time

import msgspec

from experiments.jobs.runs import GiveUp, TryAgain
from experiments.models.reports import Channel, Delivery
from experiments.reports import outbound
from experiments.reports.content import Content

LABEL = "Signed webhook"


def send(channel: Channel, content: Content, delivery: Delivery) -> None:
    body = msgspec.json.encode({"type": content.kind, "timestamp": content.at, "data": content})
    # The time of this attempt, not of the message: receivers refuse an old signature.
    stamp = str(int(time.time()))
    key = base64.b64decode(channel.secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{delivery.uuid}.{stamp}.".encode() + body, "sha256")
    headers = {
        "webhook-id": str(delivery.uuid),
        "webhook-timestamp": stamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    reply = outbound.post(channel.url, body, headers, allow_private=channel.allow_private)
    if reply.status == 410:
        raise GiveUp("The receiver answered 410: it no longer wants these messages.")
    if not 200 <= reply.status < 300:
        raise TryAgain(f"The receiver answered {reply.status}.", reply.retry_after)
