"""What is asked of stored data: first of the release that stored them, then of today's code.

An answer holds only what must never change. That is all that was stored, but of a new update
only the counts, since the statistics may improve.
"""

import json
from datetime import timedelta

from django.core import mail
from standardwebhooks import Webhook

from .installation import UPGRADE, browser, log_in, manyarm, started
from .story import BUNDLED, PEOPLE, TARGETED

# Changes to the attributes of a targeted visitor. None leaves the attribute out.
NEWCOMERS = [
    {},
    *({"country": country} for country in ("AT", "de", "FR", ["FR", "DE"], None)),
    *({"plan": plan} for plan in ("free", "Free", None)),
    *({"app.version": version} for version in ("4.2.0", "4.2.0-beta", "4.1.9", None)),
    {"bot": False},
    *({"roles": roles} for roles in (["buyer", "staff"], "staff", [], None)),
    *({"age": age} for age in (17, "30", None)),
    {"age": 17, "email": "beta@example.com"},
    {"age": 17, "value": "42"},
]


def ask_installation(known):
    """`--demo` must add nothing, as the demo was removed."""
    with started(UPGRADE, "--demo") as site:
        site.key = known["keys"]["admin"]
        return {question.__name__: question(site, known) for question in QUESTIONS}


def ask_bundles(known, folder):
    with started(UPGRADE) as site:
        site.key = manyarm("create_key", "admin", "--scope", "admin")
        for key in BUNDLED:
            manyarm("import_file", folder / f"{key}.zip")
        questions = (definitions, arms, targeting, rows)
        answers = {question.__name__: question(site, known) for question in questions}
        site.work()
        return answers | {"counts": _counts(site)}


def definitions(site, known):
    """Conditions may be respelt, so `targeting` and `next_update` ask what they mean."""
    answers = {"all experiments": _experiments(site)}
    for route in ("experiments", "metrics", "groups"):
        listed = site.listed(route)
        answers[route] = {row["key"]: _without(row, "filters", "targeting") for row in listed}
    return answers


def results(site, known):
    return {key: site.get(f"experiments/{key}/results") for key in _experiments(site)}


def updates(site, known):
    return {
        key: {
            "decisions": site.listed(f"experiments/{key}/updates"),
            "figures": site.exported(key, "history"),
        }
        for key in _experiments(site)
    }


def history(site, known):
    from experiments.models import Activity

    general = Activity.objects.filter(experiment=None).order_by("pk")
    return {key: site.listed(f"experiments/{key}/history") for key in _experiments(site)} | {
        "of no experiment": [[row.at.isoformat(), row.actor, row.text] for row in general]
    }


def rows(site, known):
    answers, order = {}, ("unit", "event", "timestamp", "value", "id")
    for key in BUNDLED:
        assignments = site.exported(key, "assignments")
        for row in assignments:
            row["attributes"] = json.loads(row["attributes"] or "{}")
        observations = site.exported(key, "observations")
        for row in observations:
            row["properties"] = json.loads(row["properties"] or "{}")
            # The id that an import makes up for a row is its own affair.
            row["id"] = row["id"] if row["id"].startswith(("order-", "refund-")) else ""
        assignments.sort(key=lambda row: (row["unit"], row["exposed_at"]))
        observations.sort(key=lambda row: [row[name] for name in order])
        answers[key] = {"assignments": assignments, "observations": observations}
    return answers


def arms(site, known):
    """Of each id that is enrolled, itself or through a link, and of some that are new."""
    new = [f"new-{number}" for number in range(30)]
    units, answers = known["units"] + new, {}
    for key in _experiments(site):
        replies = _look_up(site, key, [(unit, TARGETED) for unit in units])
        answers[key] = {
            unit: reply
            for unit, reply in zip(units, replies, strict=True)
            if unit in new or reply["reason"] in ("assigned", "arm_retired", "tester")
        }
    answers["members"] = _look_up(site, "pool", [(f"stock-{n}", {}) for n in range(9)])
    return answers


def targeting(site, known):
    visitors = [
        ("newcomer", {name: v for name, v in (TARGETED | change).items() if v is not None})
        for change in NEWCOMERS
    ]
    replies = _look_up(site, "checkout", visitors)
    return {
        json.dumps(change): reply["reason"] != "not_targeted"
        for change, reply in zip(NEWCOMERS, replies, strict=True)
    }


def links(site, known):
    """Who is one person with whom, and which ids are anonymous and so cannot be linked again."""

    def held_of(unit):
        held = site.post("erasures", {"unit": unit, "dry_run": True})
        return {"ids": sorted(held["ids"]), "observations": held["observations"]}

    ids = sorted({unit for link in known["links"] for unit in link.values()})
    return {
        "people": {unit: held_of(unit) for unit in ids + known["erased"]},
        "again": [site.post("links", link) for link in known["links"]],
        "to another": [
            site.request("post", "links", link | {"unit": "stranger"}).status_code
            for link in known["links"]
        ],
    }


def keys(site, known):
    def statuses(key):
        look = {"experiment": "checkout", "unit": "tester"}
        return [
            site.request("post", "assign", look, key, Origin="https://shop.example").status_code,
            site.request("post", "assign", look, key, Origin="https://other.example").status_code,
            site.request("get", "config", key=key).status_code,
            site.request("get", "experiments", key=key).status_code,
        ]

    return {name: statuses(key) for name, key in known["keys"].items()}


def password_reset(site, known):
    """A link was sent a minute ago: it works, and no second one goes out so soon."""
    browser().post("/admin/password/", {"email": "vic@example.com"})
    page = browser().get(known["password_link"], follow=True)
    return {"emails": len(mail.outbox), "link works": b"new_password1" in page.content}


def roles(site, known):
    pages = ("/admin/", "/admin/experiments/experiment/add/", "/admin/auth/user/")
    clients = {name: log_in(name) for name in PEOPLE}
    return {name: [one.get(page).status_code for page in pages] for name, one in clients.items()}


def pages(site, known):
    """Each experiment's pages open, and so does that of every update of the fullest one."""
    from experiments.models import Experiment, Snapshot

    paths = [
        f"{pk}/{page}"
        for pk in Experiment.objects.values_list("pk", flat=True)
        for page in ("", "edit/", "timeline/", "history/")
    ]
    for update in Snapshot.objects.filter(experiment__key="checkout"):
        paths.append(f"{update.experiment_id}/results/{update.pk}/")
    client = log_in("admin")
    return {
        path: client.get(f"/admin/experiments/experiment/{path}", follow=True).status_code
        for path in paths
    }


def reports(site, known):
    deliveries = site.listed("deliveries")
    unsubscription = browser().get(known["unsubscribe_link"])
    return {
        "schedules": site.listed("schedules"),
        "channels": site.listed("channels"),
        "deliveries": [site.get(f"deliveries/{delivery['id']}") for delivery in deliveries],
        "still unsubscribed": b"Unsubscribed" in unsubscription.content,
    }


def shares(site, known):
    opened = {label: browser().get(path) for label, path in known["shares"].items()}
    return {
        "listed": [_without(share, "url") for share in site.listed("experiments/checkout/shares")],
        "opened": {
            label: [page.status_code, "Grün" in page.text] for label, page in opened.items()
        },
    }


def pending_jobs(site, known):
    def imports():
        return [site.get(f"imports/{number}") for number in known["imports"]]

    before = imports()
    site.work()
    received = site.receiver.requests
    signed = [one for one in received if one.path.startswith("/webhook/")]
    for request in signed:
        Webhook(known["signing_secret"]).verify(request.body, request.headers)
    return {
        "imports before": before,
        "imports after": [[job["state"], job["written_rows"]] for job in imports()],
        "updated at": site.listed("experiments/checkout/updates")[-1]["taken_at"],
        "deliveries": [site.get(f"deliveries/{id}")["state"] for id in known["pending_deliveries"]],
        "reached": sorted({request.path for request in received}),
        # The alerts of one experiment had gone out, and those of the other had not.
        "alerts": sorted(
            [alert["title"], "Shipped green" in alert["summary"]]
            for alert in (one.json["data"] for one in signed)
            if alert["title"].endswith((": Announced", ": Unannounced"))
        ),
        "signed reports": [one.json["type"] for one in signed].count("report"),
        "emailed": [email.to for email in mail.outbox if "Weekly report" in email.subject],
    }


def repeats(site, known):
    """An observation or a file that the release stored is still known when it comes again."""
    receipt = site.post("observations", {"observations": [known["observation"]]})
    job = site.post("imports?kind=observations", known["imported_file"].encode())
    site.work()
    job = site.get(f"imports/{job['id']}")
    return {"observation": receipt, "file": [job["state"], job["new_rows"], job["duplicate_rows"]]}


def next_update(site, known):
    site.clock.shift(timedelta(hours=1))
    manyarm("recompute")
    health = {key: site.get(f"experiments/{key}/results")["health"] for key in _experiments(site)}
    return {
        "counts": _counts(site),
        "dismissed": {
            key: [problem["check"] for problem in problems if problem["dismissed"]]
            for key, problems in health.items()
        },
        # Its added arm is far ahead, and is too young to win only if the pause is remembered.
        "late arm": site.get("experiments/late-arm/results")["verdict"]["kind"],
    }


def later_update(site, known):
    """Once every window has closed, with a new observation through an old link."""
    order = {"unit": "late-link-signed-in", "event": "purchase", "value": 1234.5}
    site.post("observations", {"observations": [order | {"properties": {"value": 1}}]})
    site.clock.shift(timedelta(days=3))
    manyarm("recompute")
    return _counts(site)


def resuming(site, known):
    """A paused experiment gave everyone the control. Its units must get their own arms back."""
    site.post("experiments/paused/resume")
    replies = _look_up(site, "paused", [(unit, {}) for unit in known["units"]])
    pairs = zip(known["units"], replies, strict=True)
    return {unit: reply["arm"] for unit, reply in pairs if reply["enrolled"]}


# In this order: those from `pending_jobs` on change the data.
QUESTIONS = (
    *(definitions, results, updates, history, rows, arms, targeting, links, keys),
    *(password_reset, roles, pages, reports, shares),
    *(pending_jobs, repeats, next_update, later_update, resuming),
)


def _experiments(site):
    return sorted(row["key"] for row in site.listed("experiments"))


def _without(row, *names):
    return {name: value for name, value in row.items() if name not in names}


def _look_up(site, key, visitors):
    return site.assign(
        [
            {"experiment": key, "unit": unit, "attributes": attributes, "enrol": False}
            for unit, attributes in visitors
        ]
    )


def _counts(site):
    """Each arm's units and total, for every metric of every experiment."""
    counts = {}
    for key in _experiments(site):
        latest = site.get(f"experiments/{key}/results")
        counts[key] = {"days": latest["days"]} | {
            measured["metric"]["key"]: {
                arm["key"]: {"units": arm["units"], "total": arm["total"]}
                for arm in measured["arms"]
            }
            for measured in (latest, *latest["guardrails"], *latest["secondary"])
        }
    return counts
