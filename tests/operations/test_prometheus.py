import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from experiments.jobs import runs
from tests.factories import make_running
from tests.servers import Server, wait_for
from tests.system.rig import WEB_ONLY, child


def samples(text):
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_the_metrics_show_late_work(api_as):
    experiment = make_running()
    runs.request("update", experiment.pk, timezone.now() - timedelta(hours=1))
    found = samples(api_as("server").get("/metrics").text)
    assert found["manyarm_experiments", "running"] == found["manyarm_overdue_updates",] == 1
    assert found["manyarm_runs", "update", "waiting"] == 1
    assert found["manyarm_run_wait_seconds",] >= 3600


@pytest.mark.faults
def test_requests_are_counted_over_all_web_processes_living_and_dead(tmp_path):
    arguments = (*WEB_ONLY, "--web-processes", 2)
    with Server(tmp_path, arguments, MANYARM_URL="https://manyarm.example.com") as server:
        key = server.key("server")
        # As Prometheus calls: over plain HTTP, by an address that is not the public one.
        headers = {"Authorization": f"Bearer {key}", "Host": "web-2:8000"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def counted():
            with direct.open(
                urllib.request.Request(f"{server.url}/metrics", None, headers)
            ) as page:
                found = samples(page.read().decode())
            return found.get(("manyarm_request_seconds_count", "/api/v1/assign", "200"))

        def assign(unit):
            server.request("POST", "/api/v1/assign", {"experiment": "any", "unit": unit}, key)

        sent, files = [], server.folder / "data/requests"

        def both_have_served():
            with ThreadPoolExecutor(8) as pool:
                sent.extend(pool.map(assign, range(40)))
            return sum("assign" in path.read_text() for path in files.glob("*.json")) == 2

        wait_for(both_have_served)
        wait_for(lambda: counted() == len(sent), "the count to catch up")
        child(server, "web").kill()
        wait_for(lambda: "Starting another" in server.log and server.ready())
        assert counted() == len(sent)
