"""What a release is made to store: twelve days in the life of a small installation."""

import random
import re
from datetime import timedelta
from itertools import count

from django.core import mail
from django.utils import timezone

from .installation import (
    CHANNEL_HOST,
    HOST,
    PASSWORD,
    UPGRADE,
    browser,
    log_in,
    manyarm,
    moment,
    started,
)

PEOPLE = {"ada": "Administrator", "pia": "Product manager", "vic": "Viewer", "gone": "Viewer"}
BUNDLED = ("checkout", "shipped", "pool")
MEMBERS = [f"stock-{number}" for number in range(8)]

FILTERS = {
    "equals": [("plan", "equals", "pro")],
    "equals-number": [("items", "equals", 3)],
    "equals-true": [("gift", "equals", True)],
    "not-equals": [("plan", "not_equals", "free")],
    "in": [("plan", "in", ["team", "Büro", 7])],
    "greater-than": [("items", "greater_than", 3)],
    "at-least": [("items", "at_least", 3)],
    "less-than": [("items", "less_than", 3)],
    "at-most": [("items", "at_most", 3)],
    "two-filters": [("plan", "not_equals", "pro"), ("items", "at_least", 2.5)],
    "dotted-name": [("product.category", "equals", "shoes")],
    "named-value": [("value", "at_least", 100)],
}
MISSING = object()
PROPERTIES = {
    "plan": ["pro", "Pro", "team", "free", "Büro", 7, None, MISSING],
    "items": [1, 2, 3, "3", 3.0, 4, "12", "many", MISSING],
    "gift": [True, "true", False, 1, MISSING],
    # Each of these has a look-alike that a filter must not read in its place: a nested
    # `product`, and the observation's own value.
    "product.category": ["shoes", "hats"],
    "product": [{"category": "shoes"}, {"category": "hats"}, MISSING],
    "value": [5, 100, 250],
}

# Every condition decides for some visitor whom `questions.NEWCOMERS` describes.
TARGETING = {
    "match": "all",
    "conditions": [
        {"attribute": "country", "operator": "in", "value": ["DE", "AT"]},
        {"attribute": "plan", "operator": "not_equals", "value": "free"},
        {"attribute": "app.version", "operator": "version_gte", "value": "4.2"},
        {"attribute": "bot", "operator": "is_not_set"},
        {"attribute": "roles", "operator": "not_in", "value": ["staff"]},
        {
            "match": "any",
            "conditions": [
                {"attribute": "age", "operator": "gte", "value": 18},
                {"attribute": "email", "operator": "prefix", "value": "beta"},
                {"attribute": "value", "operator": "equals", "value": 42},
            ],
        },
    ],
}
TARGETED = {"country": "DE", "plan": "pro", "app.version": "4.10", "roles": ["buyer"], "age": 18}


def store(folder):
    """Leave a backup and bundles in the folder, and give what the installation's users know."""
    with started(moment(-60), "--demo") as site:
        story = Story(site)
        story.add_people_and_keys()
        story.define_metrics()
        story.run_an_experiment_until_it_expires()
        story.set_up_reports()
        story.launch()
        for day in range(12):
            story.live_through(day)
        story.leave_work_undone()
        for key in BUNDLED:
            manyarm("export", key, "bundle", "--output", folder / f"{key}.zip")
        manyarm("backup", folder / "backup.zip")
        return story.known


def link_in(email):
    return re.search(rf"http://{HOST}(/admin/password/\S+)", email.body)[1]


class Story:
    def __init__(self, site):
        self.site, self.random, self.numbers = site, random.Random(1), count(1)
        self.known = {"units": [], "links": []}

    def add_people_and_keys(self):
        from django.contrib.auth.models import User

        from experiments.models import ApiKey

        first = User.objects.get(username="admin")
        first.set_password(PASSWORD)
        first.save()
        admin = log_in("admin")
        assert admin.post("/admin/experiments/experiment/remove-demo/").status_code == 302
        for name, role in PEOPLE.items():
            person = {"username": name, "email": f"{name}@example.com", "role": role}
            admin.post("/admin/auth/user/add/", person)
            client = browser()
            form = client.get(link_in(mail.outbox[-1])).url
            client.post(form, {"new_password1": PASSWORD, "new_password2": PASSWORD})
        User.objects.filter(username="gone").update(is_active=False)

        keys = {
            scope: manyarm("create_key", scope, "--scope", scope) for scope in ("admin", "server")
        }
        origin = ("--origin", "https://shop.example")
        keys["client"] = manyarm("create_key", "client", "--scope", "client", *origin)
        keys["revoked"] = manyarm("create_key", "revoked", "--scope", "admin")
        ApiKey.objects.filter(name="revoked").update(revoked_at=timezone.now())
        self.known["keys"], self.site.key = keys, keys["admin"]

    def define_metrics(self):
        def define(key, kind, **values):
            self.site.post("metrics", {"key": key, "name": key.title(), "kind": kind} | values)

        define("bought", "conversion", event="purchase")
        define("revenue", "sum", event="purchase", cap_outliers=False)
        define("orders", "count", event="purchase", window_hours=48)
        define("order-value", "ratio", numerator="revenue", denominator="orders")
        define("came-back", "conversion", event="purchase", delay_hours=24, window_hours=24)
        define("refunds", "count", event="refund", higher_is_better=False)
        define("clicked", "conversion", event="click", window_hours=2)
        define(
            "complained", "conversion", event="complaint", window_hours=2, higher_is_better=False
        )
        define("profit", "sum", event="profit")
        for key, filters in FILTERS.items():
            names = ("property", "operator", "value")
            filters = [dict(zip(names, one, strict=True)) for one in filters]
            define(key, "sum", event="purchase", filters=filters)

    def create(self, key, metric, arms=("control", "green"), start=True, **values):
        """It waits for a person, so that no change in the statistics can end it."""
        definition = {
            "key": key,
            "name": key.title(),
            "metric": metric,
            "practical_difference": 0.05,
            "ask_first": True,
            "arms": [{"key": arm} if isinstance(arm, str) else arm for arm in arms],
        }
        self.site.post("experiments", definition | values)
        if start:
            self.step(key, "start")

    def step(self, key, action, /, **body):
        return self.site.post(f"experiments/{key}/{action}", body)

    def run_an_experiment_until_it_expires(self):
        self.create("expired", "clicked")
        self.send_clicks("expired", 10, {"control": 0.3, "green": 0.6})
        self.site.clock.move_to(moment(-58))
        self.step("expired", "rollback")
        self.site.work()
        self.step("expired", "archive")
        self.site.clock.move_to(moment(-1, 12))
        self.site.work()
        assert "expired" in [row["kind"] for row in self.site.listed("experiments/expired/history")]

    def set_up_reports(self):
        def add_channel(kind):
            url = f"http://{CHANNEL_HOST}/{kind}/secret-path?token=secret-token"
            values = {"name": kind.title(), "kind": kind, "url": url, "allow_private": True}
            return self.site.post("channels", values)

        webhook, slack = add_channel("webhook"), add_channel("slack")
        self.known["signing_secret"] = webhook["secret"]
        schedule = {
            "name": "Weekly report",
            "weekday": 3,
            "time": "08:30",
            "time_zone": "Europe/Paris",
            "addresses": ["stays@example.com", "leaves@example.com"],
            "channels": [webhook["id"], slack["id"]],
            "alerts": True,
        }
        self.known["schedule"] = self.site.post("schedules", schedule)["id"]

    def launch(self):
        self.site.clock.move_to(moment(0, 9))
        self.site.post("groups", {"key": "funnel", "name": "Funnel"})
        self.create(
            "sibling", "clicked", method="thompson", group="funnel", group_share=0.3, max_days=90
        )
        self.create(
            "checkout",
            "bought",
            [
                {"key": "control", "name": "Grey"},
                {"key": "green", "name": "Grün", "payload": {"colour": "#0a0", "sizes": [1, 2.5]}},
                {"key": "red", "payload": False},
            ],
            hypothesis="Colour sells.",
            owner="pia",
            tags=["shop", "web"],
            min_days=28,
            control_share=0.2,
            guardrails=[{"metric": "refunds", "tolerance": 0.5}],
            secondary_metrics=["revenue", "orders", "order-value", "came-back", *FILTERS],
            segment_by=["device"],
            targeting=TARGETING,
            traffic=0.8,
            group="funnel",
            group_share=0.6,
            testers=[{"unit": "tester", "arm": "green"}],
        )
        self.create("late-arm", "clicked", method="prove")
        shares = [{"key": "control", "share": 3}, {"key": "green", "share": 1, "payload": 9.99}]
        self.create("shipped", "order-value", shares, method="fixed", required_units=5000)
        self.create("pool", "profit", members=MEMBERS, method="epsilon_greedy", min_days=28)
        self.create("paused", "clicked", min_days=28)
        self.create("closed", "clicked", min_days=28)
        testers = [{"unit": "tester", "arm": "green"}]
        self.create("draft", "revenue", start=False, cadence="hourly", testers=testers)
        self.known["units"].append("tester")

    def live_through(self, day):
        self.site.clock.move_to(moment(day, 8))
        events = {
            1: self.link_ids,
            2: self.dismiss_a_problem,
            3: self.unsubscribe,
            4: self.add_arms,
            5: self.ship_close_and_retire,
            6: lambda: self.for_both("pause"),
            7: lambda: self.let_an_update_decide("announced"),
            9: lambda: self.for_both("resume"),
            10: self.import_and_erase,
            11: self.share_results,
        }
        if day in events:
            events[day]()
        self.site.clock.move_to(moment(day, 12))
        self.send_shoppers("checkout", 26)
        self.send_clicks("sibling", 12, {"control": 0.4, "green": 0.5})
        if day in (0, 4, 5, 9, 10):
            self.send_clicks("late-arm", 36, {"control": 0.1, "green": 0.1, "blue": 0.95})
        if day < 3:
            self.send_shoppers("shipped", 10)
            self.send_clicks("paused", 5, {"control": 0.5, "green": 0.5})
            self.send_clicks("closed", 5, {"control": 0.5, "green": 0.5})
        # The scheduler is down on the other nights, which keeps the data small.
        if day in (0, 1, 2, 7, 11):
            self.deal_the_pool()
            self.site.clock.move_to(moment(day + 1, 3, 1))
            self.site.work()

    def enrol(self, key, units):
        """The arm of each unit that got in."""
        requests = [
            {
                "experiment": key,
                "unit": unit,
                "attributes": TARGETED | {"device": self.random.choice(["phone", "desktop"])},
            }
            for unit in units
        ]
        replies = zip(units, self.site.assign(requests), strict=True)
        arms = {unit: reply["arm"] for unit, reply in replies if reply["enrolled"]}
        self.known["units"] += [unit for unit in arms if unit not in self.known["units"]]
        return arms

    def new_ids(self, how_many, prefix="user"):
        return [f"{prefix}-{next(self.numbers)}" for _ in range(how_many)]

    def enrol_one(self, key, prefix, arm=None):
        """A new id that enters the experiment, in the arm if one is named."""
        while True:
            (unit,) = self.new_ids(1, prefix)
            request = {"experiment": key, "unit": unit, "attributes": TARGETED, "enrol": False}
            reply = self.site.post("assign", request)
            if reply["reason"] == "preview" and arm in (None, reply["arm"]):
                self.enrol(key, [unit])
                return unit

    def observe(self, observations):
        self.site.clock.shift(1.5)
        if observations:
            receipt = self.site.post("observations", {"observations": observations})
            assert receipt["accepted"] == len(observations), receipt

    def purchase(self, unit, hours=1):
        picks = {name: self.random.choice(values) for name, values in PROPERTIES.items()}
        order = {
            "unit": unit,
            "event": "purchase",
            "value": round(self.random.uniform(10, 190), 2),
            "timestamp": (timezone.now() + timedelta(hours=hours)).isoformat(),
            "properties": {name: value for name, value in picks.items() if value is not MISSING},
        }
        if self.random.random() < 0.5:
            order["id"] = f"order-{next(self.numbers)}"
            self.known["observation"] = order
        return order

    def send_shoppers(self, key, how_many):
        observations = []
        for unit in self.enrol(key, self.new_ids(how_many)):
            # Before the exposure, twice in the first day, in the second day, and too late.
            for hours, chance in ((-50, 0.2), (1, 0.6), (5, 0.3), (30, 0.2), (60, 0.1)):
                if self.random.random() < chance:
                    observations.append(self.purchase(unit, hours))
            if self.random.random() < 0.2:
                # Two equal observations with no id are two.
                observations += [{"unit": unit, "event": "refund"}] * self.random.choice([1, 2])
        self.observe(observations)

    def send_clicks(self, key, how_many, rates):
        arms = self.enrol(key, self.new_ids(how_many))
        self.send_events("click", arms, rates)

    def send_events(self, event, arms, rates):
        senders = [unit for unit, arm in arms.items() if self.random.random() < rates[arm]]
        self.observe([{"unit": unit, "event": event} for unit in senders])

    def deal_the_pool(self):
        profits = {unit: round(self.random.gauss(0, 5), 2) for unit in self.enrol("pool", MEMBERS)}
        self.observe([{"unit": u, "event": "profit", "value": v} for u, v in profits.items()])

    def link(self, anonymous, unit):
        assert self.site.post("links", {"anonymous": anonymous, "unit": unit})["created"]
        self.known["links"].append({"anonymous": anonymous, "unit": unit})
        self.known["units"] += sorted({anonymous, unit} - set(self.known["units"]))
        self.site.clock.shift(60)
        self.observe([self.purchase(anonymous), self.purchase(unit)])

    def link_ids(self):
        self.link(self.enrol_one("checkout", "pair", "green"), "pair-signed-in")
        self.enrol("checkout", ["pair-signed-in"])

        self.link(self.enrol_one("checkout", "chain", "green"), "chain-middle")
        self.link("chain-middle", "chain-end")

        owner = self.enrol_one("checkout", "two-devices", "red")
        self.link("two-devices-phone", owner)
        self.link("two-devices-laptop", owner)

        # Two ids that saw different arms: first the anonymous one, then the other way about.
        for order in (1, -1):
            earlier = self.enrol_one("checkout", "two-arms", "green")
            self.site.clock.shift(60)
            later = self.enrol_one("checkout", "two-arms", "control")
            self.link(*(earlier, later)[::order])

        self.link(self.enrol_one("checkout", "both"), self.enrol_one("sibling", "both"))
        self.link(*(self.enrol_one("sibling", "two-arms", arm) for arm in ("green", "control")))

        # It is left out of results with the tester. Which arm it should see is no promise.
        device = self.enrol_one("checkout", "testers-device")
        self.link(device, "tester")
        self.known["units"].remove(device)

    def dismiss_a_problem(self):
        self.step("checkout", "dismiss", check="two_arms", note="They used two devices.")

    def unsubscribe(self):
        report = next(
            email
            for email in mail.outbox
            if email.to == ["leaves@example.com"] and "Weekly report" in email.subject
        )
        path = report.extra_headers["List-Unsubscribe"].strip("<>").partition(HOST)[2]
        assert browser().post(path).status_code == 200
        self.known["unsubscribe_link"] = path

    def add_arms(self):
        self.step("checkout", "arms", key="blue", payload="#00f")
        self.step("late-arm", "arms", key="blue")
        self.site.call("patch", "experiments/checkout", {"traffic": 0.9, "max_days": 70})

    def ship_close_and_retire(self):
        self.step("shipped", "stop", arm="green")
        self.site.call("patch", "experiments/shipped", {"learnings": "Green will do."})
        self.step("closed", "close")
        self.step("paused", "pause")
        self.step("checkout", "retire", arm="red", reason="It looked like an error.")

    def let_an_update_decide(self, key):
        """With no person's help, a guardrail retires one arm and another is shipped."""
        guardrails = [{"metric": "complained", "tolerance": 0.4}]
        arms = ("control", "green", "red")
        self.create(key, "clicked", arms, ask_first=False, min_days=0.1, guardrails=guardrails)
        arms = self.enrol(key, self.new_ids(120))
        self.send_events("click", arms, {"control": 0.1, "green": 0.97, "red": 0.1})
        self.send_events("complaint", arms, {"control": 0.03, "green": 0.03, "red": 0.97})
        self.site.clock.shift(timedelta(hours=3))
        manyarm("recompute", key)
        state = self.site.get(f"experiments/{key}")
        assert (state["chosen_arm"], state["retired_arms"]) == ("green", ["red"]), state

    def for_both(self, action):
        self.step("checkout", action)
        self.step("late-arm", action)

    def refund_file(self, with_ids):
        """Refunds of three new units, the last of them in two equal rows."""
        units = [self.enrol_one("checkout", "imported") for _ in range(3)]
        time = f"{timezone.now() + timedelta(minutes=2):%Y-%m-%d %H:%M:%S}"
        rows = [f"{unit},refund,{time}" for unit in [*units, units[-1]]]
        if with_ids:
            rows = [f"{row},refund-{next(self.numbers)}" for row in rows]
        return "\n".join(["unit,event,timestamp" + ",id" * with_ids, *rows])

    def upload(self, text):
        return self.site.post("imports?kind=observations&name=refunds.csv", text.encode())["id"]

    def import_and_erase(self):
        self.known["imported_file"] = self.refund_file(with_ids=False)
        self.known["imports"] = [self.upload(self.known["imported_file"])]
        erased = self.enrol_one("checkout", "erased")
        self.link(erased, "erased-signed-in")
        self.site.work()
        self.known["erased"] = []
        self.erase(erased, "erased-signed-in")
        self.known["links"].pop()

    def erase(self, *ids):
        self.site.post("erasures", {"unit": ids[0]})
        self.known["erased"] += ids
        self.known["units"] = [unit for unit in self.known["units"] if unit not in ids]

    def share_results(self):
        self.known["shares"] = {}
        for label, days in (("open", 30), ("expired", 1), ("revoked", 30)):
            share = self.step("checkout", "shares", label=label, days=days)
            self.known["shares"][label] = share["url"].partition(HOST)[2]
        self.site.call("delete", f"experiments/checkout/shares/{share['id']}")
        self.to_erase = self.enrol_one("sibling", "erased")
        self.to_link = self.enrol_one("checkout", "late-link")

    def leave_work_undone(self):
        """All this comes after the last update, so the stored tallies know nothing of it."""
        self.site.clock.move_to(moment(12, 5))
        self.let_an_update_decide("unannounced")
        self.step("sibling", "dismiss", check="two_arms", note="It is one person.")
        self.send_shoppers("checkout", 10)
        self.link(self.to_link, "late-link-signed-in")
        self.observe([self.purchase("chain-end", hours=-11 * 24 + 3)])
        self.erase(self.to_erase)
        self.known["imports"].append(self.upload(self.refund_file(with_ids=True)))

        self.site.clock.move_to(UPGRADE - timedelta(minutes=1))
        self.step("checkout", "updates")
        queued = self.site.post(f"schedules/{self.known['schedule']}/send")["deliveries"]
        self.known["pending_deliveries"] = [delivery["id"] for delivery in queued]
        browser().post("/admin/password/", {"email": "vic@example.com"})
        self.known["password_link"] = link_in(mail.outbox[-1])
        self.site.clock.move_to(UPGRADE)
