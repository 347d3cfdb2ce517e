"""Both SDKs keep colleagues together, against a real server."""

from concurrent.futures import ThreadPoolExecutor

from tests.sdk.test_live_assignment import both, modes, program


def by_company(trial):
    trial.key += "-accounts"
    trial.server.launch(trial.key, event=trial.key, kind="sum", randomise_by="company")


def arm_of(trial, unit, company):
    request = {"experiment": trial.key, "unit": unit, "attributes": {"company": company}}
    return trial.server.api("assign", request)["arm"]


@both
@modes("local", "store")
def test_the_server_is_asked_once_an_account_and_a_user_follows_the_account(trial, language, mode):
    by_company(trial)
    code = program(
        mode,
        "arms = [[m.assign(E, u, {'company': c}).arm for u in (f'a{c}', f'b{c}', c, 'mover')]"
        " for c in range(12)]\nsay([arms, m.assign(E, 'mover').reason])",
        """const arms = [];
        for (let company = 0; company < 12; company++) {
          arms.push([]);
          for (const unit of [`a${company}`, `b${company}`, company, "mover"])
            arms[company].push((await m.assign(E, unit, { attributes: { company } })).arm);
        }
        say([arms, (await m.assign(E, "mover")).reason]);""",
    )

    arms, reason = trial.run(language, code)

    assert arms == [[arm_of(trial, f"a{company}", str(company))] * 4 for company in range(12)]
    assert (reason, len(trial.relay.bodies["assign"])) == ("no_account", 12)
    assert trial.totals()[0] == 3 * 12 + 1


def test_colleagues_who_arrive_at_once_agree(trial):
    by_company(trial)

    with ThreadPoolExecutor(8) as pool:
        arms = list(pool.map(lambda number: arm_of(trial, number, number // 4), range(48)))

    assert arms == [arm for arm in arms[::4] for _ in range(4)]
    assert trial.totals()[0] == 48
