import threading
from datetime import UTC, datetime

import psutil
from standardwebhooks import Webhook

from tests.reports.receivers import SECRET_PATH, mail_server, web_receiver
from tests.servers import Server, wait_for


def test_a_real_beat_and_worker_deliver_through_a_kill_and_three_failures(tmp_path):
    killed = threading.Event()
    with (
        mail_server() as mailbox,
        web_receiver() as receiver,
        Server(
            tmp_path,
            EMAIL_URL=f"smtp://127.0.0.1:{mailbox.port}",
            MANYARM_TICK_SECONDS=1,
            MANYARM_LEASE_SECONDS=2,
        ) as server,
    ):
        receiver.answers += [(503, {}, b"")] * 3 + [lambda _: killed.wait(60)]
        server.launch("checkout")
        hook = {"name": "Ours", "kind": "webhook", "url": receiver.url, "allow_private": True}
        channel = server.api("channels", hook)
        schedule = {"name": "Daily", "frequency": "daily", "time": f"{datetime.now(UTC):%H:%M}"}
        recipients = {"addresses": ["ana@example.com"], "channels": [channel["id"]]}
        server.api("schedules", schedule | recipients)
        # As if it had been made earlier, which saves waiting for the next whole minute.
        server.python(
            "from experiments.models.reports import Schedule;"
            "Schedule.objects.update(active_since='2020-01-01T00:00Z')"
        )

        wait_for(lambda: len(receiver.requests) == 4, "the attempt that hangs")
        children = psutil.Process(server.process.pid).children(recursive=True)
        workers = [child for child in children if "worker" in child.cmdline()]
        assert workers
        for worker in workers:
            worker.kill()
        killed.set()

        def all_sent():
            found = server.api("deliveries", method="GET")["results"]
            return all(delivery["state"] == "sent" for delivery in found) and found

        email, webhook = wait_for(all_sent, "both deliveries")
        assert (email["attempts"], webhook["attempts"], len(webhook["errors"])) == (1, 5, 3)
        assert [message["Subject"] for message in mailbox.messages] == [
            "Daily: 1 experiment under way."
        ]
        for request in receiver.requests:
            payload = Webhook(channel["secret"]).verify(request.body, request.headers)
            assert payload["data"]["experiments"][0]["key"] == "checkout"
            assert request.headers["webhook-id"] == webhook["id"]
        assert "answered 503" in server.log
        assert SECRET_PATH not in server.log
