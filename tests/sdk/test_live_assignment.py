"""Both SDKs, remote and local, against a real server."""

import json
import time

import pytest

from tests.sdk.relay import CASES
from tests.servers import wait_for

both = pytest.mark.parametrize("language", ["python", pytest.param("node", marks=pytest.mark.node)])
# The timeout is long because these tests are about answers, and a busy machine is slow.
MODES = {
    "remote": {
        "python": "m = Client(URL, KEY, timeout=30)",
        "node": "const m = new Client({ url, key, timeout: 30000 });",
    },
    "local": {
        "python": "m = LocalClient(URL, KEY, timeout=30)",
        "node": "const m = new LocalClient({ url, key, timeout: 30000 });",
    },
    "store": {
        "python": "m = LocalClient(URL, KEY, timeout=30, store={})",
        "node": "const m = new LocalClient({ url, key, timeout: 30000, store: new Map() });",
    },
}


def modes(*names):
    return pytest.mark.parametrize("mode", names)


def program(mode, python, node):
    return {"python": f"{MODES[mode]['python']}\n{python}", "node": MODES[mode]["node"] + node}


def pause(process):
    """What a program said before it stopped to wait for a line of input."""
    return json.loads(process.stdout.readline() or process.stderr.read())


WAIT = 'await new Promise((go) => process.stdin.once("end", go).resume());'


@both
@modes("remote", "store")
def test_any_script_gets_the_servers_arm_and_an_integer_is_its_spelling(trial, language, mode):
    units = list(dict.fromkeys(case["unit"] for case in CASES["draws"]))
    asked = [{"experiment": trial.key, "unit": unit, "enrol": False} for unit in units]
    previews = trial.server.api("assign/batch", {"requests": asked})["assignments"]
    code = program(
        mode,
        f"say([m.assign(E, u).arm for u in {units!r}]); m.track(E, 42, 25)",
        f"""const arms = [];
        for (const u of {json.dumps(units)}) arms.push((await m.assign(E, u)).arm);
        say(arms); m.track(E, 42, 25);""",
    )
    assert trial.run(language, code) == [preview["arm"] for preview in previews]
    assert trial.totals() == (len(units), 25)
    assert bool(trial.relay.bodies["assign"]) == (mode == "remote")


@both
@modes("remote", "local", "store")
def test_a_linked_unit_keeps_its_arm_and_counts_once(trial, language, mode):
    code = program(
        mode,
        "before = [m.assign(E, f'{E}-anonymous{n}').arm for n in range(12)]\n"
        "assert all([m.link(f'{E}-anonymous{n}', f'{E}-user{n}') for n in range(12)])\n"
        "say([before, [m.assign(E, f'{E}-user{n}').arm for n in range(12)]])\n"
        "for n in range(12): m.track(E, f'{E}-user{n}', 1)",
        """const [before, after] = [[], []];
        for (let n = 0; n < 12; n++) {
          before.push((await m.assign(E, `${E}-anonymous${n}`)).arm);
          await m.link(`${E}-anonymous${n}`, `${E}-user${n}`);
          after.push((await m.assign(E, `${E}-user${n}`)).arm);
          m.track(E, `${E}-user${n}`, 1);
        }
        say([before, after]);""",
    )
    before, after = trial.run(language, code)
    assert before == after
    assert trial.results() == {arm: (before.count(arm),) * 2 for arm in ("control", "green")}


@both
@modes("remote", "store")
def test_asking_in_a_draft_and_again_once_started_is_one_exposure(trial, language, mode):
    definition = {"name": "Later", "metric": trial.key, "practical_difference": 1}
    trial.key += "-draft"
    arms = [{"key": "control"}, {"key": "green"}]
    trial.server.api("experiments", {**definition, "key": trial.key, "arms": arms})
    code = program(
        mode,
        "say(m.assign(E, 'u').reason); sys.stdin.read(); getattr(m, 'refresh', bool)()\n"
        "say([m.assign(E, 'u').reason for _ in range(2)])",
        f"""const ask = async () => (await m.assign(E, "u")).reason;
        say(await ask()); {WAIT} await m.refresh?.(); say([await ask(), await ask()]);""",
    )
    process = trial.start(language, code)
    assert pause(process) == "draft"
    trial.api("start")
    assert trial.finish(process) == ["assigned", "assigned"]
    assert trial.totals() == (1, 0)


@both
@modes("remote", "store")
def test_a_preview_enrols_no_one_and_is_kept_when_exposed_under_new_weights(trial, language, mode):
    code = program(
        mode,
        "seen = [m.preview(E, n) for n in range(20)]; say([a.arm for a in seen])\n"
        "sys.stdin.read(); getattr(m, 'refresh', bool)(); say([m.expose(a).arm for a in seen])",
        f"""const seen = await Promise.all([...Array(20).keys()].map((n) => m.preview(E, n)));
        say(seen.map((a) => a.arm)); {WAIT} await m.refresh?.();
        say((await Promise.all(seen.map((a) => m.expose(a)))).map((a) => a.arm));""",
    )
    process = trial.start(language, code)
    previewed = pause(process)
    assert trial.arm_of(0) is None
    trial.api("arms", {"key": "blue"})
    assert trial.finish(process) == previewed == [trial.arm_of(unit) for unit in range(20)]


@both
@modes("local", "store")
def test_a_restarted_client_moves_no_returning_unit_when_weights_have_moved(trial, language, mode):
    code = program(
        mode,
        "say([m.assign(E, n).arm for n in range(30)])",
        """const seen = await Promise.all([...Array(30).keys()].map((n) => m.assign(E, n)));
        say(seen.map((a) => a.arm));""",
    )
    before = trial.run(language, code)
    trial.api("arms", {"key": "blue"})
    assert trial.run(language, code) == before


@both
def test_after_one_failed_poll_a_stop_is_followed_within_two_polls(trial, language):
    code = {
        "python": """
            m = LocalClient(URL, KEY, timeout=30, store={}, poll_interval=0.05)
            say(m.assign(E, "u").reason); sys.stdin.read(); say(m.assign(E, "u").reason)""",
        "node": f"""
            const store = new Map();
            const m = new LocalClient({{ url, key, timeout: 30000, store, pollInterval: 50 }});
            say((await m.assign(E, "u")).reason); {WAIT} say((await m.assign(E, "u")).reason);""",
    }
    process, polls = trial.start(language, code), trial.relay.faults["config"]
    assert pause(process) == "assigned"
    polls.extend([500] * 1000)
    wait_for(lambda: len(polls) < 1000, "a failed poll")
    trial.api("stop")
    # One poll is let through. When the next arrives, the SDK has taken in that reply.
    trial.relay.faults["config"] = polls = type(polls)([None, *[500] * 1000])
    wait_for(lambda: len(polls) < 1000, "two polls")
    assert trial.finish(process) == "concluded"


WRONG_CLOCK = {
    "python": """
        import datetime, manyarm_sdk.client
        class Wrong(datetime.datetime):
            now = lambda zone: datetime.datetime.now(zone) + datetime.timedelta(seconds=SKEW)
        manyarm_sdk.client.datetime = Wrong
        m = LocalClient(URL, KEY, timeout=30, store={}, flush_interval=60)
        m.assign(E, "u"); m.track(E, "u", 25); m.flush(30)""",
    "node": """
        const { now } = Date;
        Date.now = () => now() + 1000 * SKEW;
        const m = new LocalClient({ url, key, timeout: 30000, store: new Map() });
        await m.assign(E, "u"); m.track(E, "u", 25); await m.flush(30000);""",
}


@both
@pytest.mark.parametrize("skew", [-2, 3 * 86_400])
def test_a_wrong_clock_and_a_slow_exposure_batch_lose_no_conversion(trial, language, skew):
    trial.relay.faults["exposures"].append(0.2)
    began = time.time()
    trial.run(language, WRONG_CLOCK[language].replace("SKEW", str(skew)))
    assert began - 90 < trial.relay.sent("exposures")[0]["exposed_us"] / 1e6 < time.time()
    assert trial.totals() == (1, 25)


@pytest.mark.node
def test_a_click_made_while_its_exposure_is_on_the_way_counts(trial):
    trial.relay.faults["assign"].extend([None, 0.2])
    trial.run(
        "node",
        """const m = new Client({ url, key, timeout: 30000, flushInterval: 10 });
        m.expose(await m.preview(E, "u")); m.track(E, "u", 25);""",
    )
    assert trial.totals() == (1, 25)


@both
@modes("remote", "store")
def test_an_id_whose_link_is_undone_enrols_by_itself(trial, language, mode):
    code = program(
        mode,
        "a, u = E + '-kiosk', E + '-ann'\n"
        "m.assign(E, a); m.link(a, u); m.assign(E, u)\n"
        "say([m.unlink(a, u), m.assign(E, u).reason, m.assign(E, 'undefined').reason])",
        """const [a, u] = [`${E}-kiosk`, `${E}-ann`];
        await m.assign(E, a); await m.link(a, u); await m.assign(E, u);
        const undone = await m.unlink(a, u);
        say([undone, (await m.assign(E, u)).reason, (await m.assign(E, "undefined")).reason]);""",
    )
    assert trial.run(language, code) == [True, "assigned", "invalid_request"]
    assert trial.totals()[0] == 2


@both
def test_signing_in_locally_is_no_second_chance_at_a_share_of_traffic(trial, language):
    trial.server.api(f"experiments/{trial.key}", {"traffic": 0.5}, method="PATCH")
    code = program(
        "store",
        "pairs = [(f'{E}-anonymous{n}', f'{E}-user{n}') for n in range(24)]\n"
        "before = [m.assign(E, a).reason for a, _ in pairs]\n"
        "say([before, [m.link(a, u) and m.assign(E, u).reason for a, u in pairs]])",
        """const [before, after] = [[], []];
        for (let n = 0; n < 24; n++) {
          before.push((await m.assign(E, `${E}-anonymous${n}`)).reason);
          await m.link(`${E}-anonymous${n}`, `${E}-user${n}`);
          after.push((await m.assign(E, `${E}-user${n}`)).reason);
        }
        say([before, after]);""",
    )
    before, after = trial.run(language, code)
    assert before == after
    assert set(before) == {"assigned", "outside_traffic"}
