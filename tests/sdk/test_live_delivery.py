"""Observations reach a real server exactly once, or are reported as lost."""

import pytest

both = pytest.mark.parametrize("language", ["python", pytest.param("node", marks=pytest.mark.node)])


@pytest.fixture
def trial(trial):
    trial.server.api("assign", {"experiment": trial.key, "unit": "u"})
    return trial


@both
def test_a_purchase_whose_reply_is_lost_is_sent_again_and_counts_once(trial, language):
    trial.relay.faults["observations"].append("lose_reply")
    code = {
        "python": "m = Client(URL, KEY); m.track(E, 'u', 25); say(m.flush(60))",
        "node": "const m = new Client({ url, key }); m.track(E, 'u', 25); say(await m.flush(6e4));",
    }
    assert trial.run(language, code)
    assert len(trial.relay.sent("observations")) == 2
    assert trial.totals() == (1, 25)


@both
def test_a_script_that_ends_without_flushing_loses_nothing(trial, language):
    code = {
        "python": "m = Client(URL, KEY)\nfor _ in range(10): m.track(E, 'u', 1)",
        "node": "const m = new Client({ url, key }); for (let n = 10; n--; ) m.track(E, 'u', 1);",
    }
    trial.run(language, code)
    assert trial.totals() == (1, 10)


def test_five_queued_before_four_children_send_a_hundred_each_are_405(trial):
    code = """
        import multiprocessing
        m = LocalClient(URL, KEY, timeout=30, flush_interval=60, exit_timeout=30)
        def send(count):
            assert m.assign(E, "u").enrolled
            for _ in range(count): m.track(E, "u", 1)
        send(5)
        for _ in range(2):
            if os.fork() == 0:
                send(100); sys.exit()
        context = multiprocessing.get_context("fork")
        children = [context.Process(target=send, args=[100]) for _ in range(2)]
        for child in children: child.start()
        for child in children: child.join()
        os.wait(); os.wait()"""
    trial.run("python", code)
    assert len(trial.relay.sent("observations")) == 405
    assert trial.totals() == (1, 405)


@both
def test_a_silent_server_gives_the_default_and_the_exit_says_what_was_unsent(trial, language):
    for route in ("assign", "observations"):
        trial.relay.faults[route].extend(["hang"] * 100)
    code = {
        "python": """
            m = Client(URL, KEY, exit_timeout=0.3)
            a = m.assign(E, "new", default="old"); say([a.arm, a.enrolled, a.reason])
            for _ in range(3): m.track(E, "u", 1)""",
        "node": """
            const m = new Client({ url, key, exitTimeout: 300 });
            const a = await m.assign(E, "new", { default: "old" });
            say([a.arm, a.enrolled, a.reason]);
            for (let n = 3; n--; ) m.track(E, "u", 1);""",
    }
    assert trial.run(language, code) == ["old", False, "unavailable"]
    assert "dropped 3 of its observations (unsent at exit" in trial.warnings
    assert trial.arm_of("new") is None


@both
def test_ten_thousand_into_a_queue_of_a_thousand_are_delivered_or_reported(trial, language):
    code = {
        "python": """
            drops = []
            with Client(URL, KEY, max_queue=1000, on_drop=lambda n, _: drops.append(n)) as m:
                for _ in range(10_000): m.track(E, "u", 1)
                m.flush(60)
            say([sum(drops), m.delivery.delivered])""",
        "node": """
            let drops = 0;
            const m = new Client({ url, key, maxQueue: 1000, onDrop: (n) => (drops += n) });
            for (let n = 10_000; n--; ) m.track(E, "u", 1);
            await m.flush(60_000);
            say([drops, m.delivery.delivered]);""",
    }
    dropped, delivered = trial.run(language, code)
    assert dropped > 0
    assert delivered + dropped == 10_000
    assert trial.totals() == (1, delivered)


@both
def test_an_order_is_corrected_and_one_for_another_experiment_is_left_out(trial, language):
    trial.server.launch(f"{trial.key}-other", event=trial.key)
    code = {
        "python": """
            m = Client(URL, KEY)
            m.track(E, "u", 100, id=7, experiment=E)
            m.track(E, "u", 60, id=7, experiment=E, replace=True)
            m.track(E, "u", 5, experiment=E + "-other")
            m.track(E, "u", 1, replace=True)
            m.flush(60)
            say(m.delivery.dropped)
        """,
        "node": """
            const m = new Client({ url, key });
            m.track(E, "u", 100, { id: 7, experiment: E });
            m.track(E, "u", 60, { id: 7, experiment: E, replace: true });
            m.track(E, "u", 5, { experiment: `${E}-other` });
            m.track(E, "u", 1, { replace: true });
            await m.flush(6e4);
            say(m.delivery.dropped);
        """,
    }
    assert trial.run(language, code) == 1
    assert trial.relay.sent("observations")[1]["timestamp"] is None
    assert trial.totals() == (1, 60)
