import pytest

from tests.sdk.trial import results

PROGRAM = {
    "python": """
        client, seen = LocalClient(URL, KEY, store=STORE), []
        for pause in (0, 4.2, 0):
            seen.append([client.assign(E, f"u{n}").arm for n in range(30)])
            time.sleep(pause)
        say([seen, client.close()])
    """,
    "node": """
        const client = new LocalClient({ url, key, store: STORE, timeout: 20_000 });
        const seen = [];
        for (const pause of [0, 4200, 0]) {
          const arms = [];
          for (let n = 0; n < 30; n++) arms.push((await client.assign(E, `u${n}`)).arm);
          seen.push(arms);
          await new Promise((done) => setTimeout(done, pause));
        }
        say([seen, await client.close()]);
    """,
}


@pytest.mark.parametrize("language", ["python", pytest.param("node", marks=pytest.mark.node)])
def test_an_sdk_holds_an_arm_and_then_draws_afresh(server, trial, language):
    trial.key += "-endless"
    names = {"key": trial.key, "name": trial.key}
    server.api(
        "metrics", names | {"event": "click", "kind": "conversion", "window_hours": 4 / 3600}
    )
    plan = {"metric": trial.key, "method": "always_on", "practical_difference": 0.01}
    server.api("experiments", names | plan | {"arms": [{"key": "a"}, {"key": "b"}], "start": True})
    store = {"python": "{}, timeout=20", "node": "new Map()"}[language]
    (first, again, afresh), is_flushed = trial.run(
        language, PROGRAM[language].replace("STORE", store)
    )
    assert is_flushed
    assert first == again != afresh
    drawn = first + afresh
    assert results(server, trial.key) == {arm: (drawn.count(arm), 0) for arm in "ab"}
