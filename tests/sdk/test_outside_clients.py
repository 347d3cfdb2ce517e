"""Published OpenFeature, Segment and RudderStack clients, pointed at a real server on loopback."""

import json

import pytest

from tests.sdk.relay import ROOT
from tests.sdk.trial import example

NODE_PACKAGES = ROOT / "tests/sdk/node"
both = pytest.mark.parametrize("language", ["python", pytest.param("node", marks=pytest.mark.node)])


@pytest.fixture
def trial(trial):
    """Straight to the server, with a public key."""
    trial.url, trial.secret = trial.server.url, trial.server.client_key
    return trial


def guide(trial, language, number=0):
    code = example("sdk-other-languages.md", language, number)
    return code.replace('"checkout"', f'"{trial.key}"').replace('"purchase"', f'"{trial.key}"')


@both
def test_the_ofrep_provider_assigns_reads_payloads_and_reports_errors(trial, language):
    arms = [{"key": key, "payload": {"size": 2}} for key in ("control", "green")]
    trial.server.launch(f"{trial.key}-object", arms)
    code = {
        "python": guide(trial, "python")
        + """
get, user = api.get_client(), EvaluationContext("user-42")
say([flag.value, flag.variant, flag.reason, flag.flag_metadata["enrolled"],
     get.get_object_value(E + "-object", {}, user),
     get.get_string_details("missing", "old", user).error_code.value,
     get.get_string_details(E, "old").error_code.value])""",
        "node": guide(trial, "js")
        + """
        const [get, user] = [OpenFeature.getClient(), { targetingKey: "user-42" }];
        say([flag.value, flag.variant, flag.reason, flag.flagMetadata.enrolled,
             await get.getObjectValue(E + "-object", {}, user),
             (await get.getStringDetails("missing", "old", user)).errorCode,
             (await get.getStringDetails(E, "old")).errorCode]);""",
    }
    said, arm = trial.run(language, code, NODE_PACKAGES), trial.arm_of("user-42")
    assert said == [arm, arm, "SPLIT", True, {"size": 2}, "FLAG_NOT_FOUND", "TARGETING_KEY_MISSING"]


@both
@pytest.mark.parametrize(
    ("payloads", "kind", "default", "values"),
    [
        ([9.99, 10], "float", 5.5, [9.99, 10]),
        ([None, True], "boolean", True, [False, True]),
        ([None, 20], "integer", 15, [15, 20]),
        ([None, {"size": 2}], "object", {"size": 1}, [{"size": 1}, {"size": 2}]),
    ],
)
def test_every_arm_fits_the_type_that_a_provider_asks_for(
    trial, language, payloads, kind, default, values
):
    arms = [{"key": key, "payload": payload} for key, payload in zip("ab", payloads, strict=True)]
    testers = [{"unit": key, "arm": key} for key in "ab"]
    trial.server.launch(f"{trial.key}-typed", arms, testers=testers)
    js_kind = {"float": "Number", "integer": "Number"}.get(kind, kind.title())
    code = {
        "python": guide(trial, "python")
        + f"""
get = api.get_client().get_{kind}_details
flags = [get(E + "-typed", {default!r}, EvaluationContext(unit)) for unit in "ab"]
say([[flag.value, flag.error_code] for flag in flags])""",
        "node": guide(trial, "js")
        + f"""
        const get = (targetingKey) => OpenFeature.getClient()
          .get{js_kind}Details(E + "-typed", {json.dumps(default)}, {{ targetingKey }});
        say([await get("a"), await get("b")].map((flag) => [flag.value, flag.errorCode]));""",
    }
    shown, errors = zip(*trial.run(language, code, NODE_PACKAGES), strict=True)
    assert list(shown) == values
    assert "TYPE_MISMATCH" not in errors


@pytest.mark.node
def test_the_web_provider_enrols_the_arm_that_it_shows(trial):
    code = guide(trial, "js", 1) + "say(flag.value); await OpenFeature.close();"
    assert trial.run("node", code, NODE_PACKAGES) == trial.arm_of("user-42")


@pytest.mark.node
def test_bulk_evaluation_through_the_published_client_enrols_no_one(trial):
    code = """
        import { OFREPApi } from "@openfeature/ofrep-core";
        const api = new OFREPApi(url);
        const headers = { "X-API-Key": key };
        const request = { context: { targetingKey: "bulk" } };
        const first = await api.postBulkEvaluateFlags(request, { headers });
        headers["If-None-Match"] = first.httpResponse.headers.get("ETag");
        const second = await api.postBulkEvaluateFlags(request, { headers });
        say([first.value.flags.find((flag) => flag.key === E).reason, second.httpStatus]);"""
    assert trial.run("node", code, NODE_PACKAGES) == ["SPLIT", 304]
    assert trial.totals() == (0, 0)


@pytest.mark.parametrize("package", ["segment", "rudderstack"])
def test_a_python_analytics_sdk_records_and_links(trial, package):
    for unit in ("user-42", f"{trial.key}-anonymous"):
        trial.server.api("assign", {"experiment": trial.key, "unit": unit})
    code = guide(trial, "python", 1).replace("segment.analytics", f"{package}.analytics", 1)
    code += """
analytics.identify(E + "-user", anonymous_id=E + "-anonymous")
for _ in range(2): analytics.track(E + "-user", E, {"value": 100}, message_id=E)
analytics.flush()"""
    trial.run("python", code)
    assert trial.totals() == (2, 125)


@pytest.mark.node
@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        *(
            pytest.param(
                f'import {{ Analytics }} from "{package}";'
                "const analytics = new Analytics({ writeKey: key, host: url });",
                "await analytics.closeAndFlush();",
                id=package,
            )
            for package in ("@segment/analytics-node", "segment-1.3", "segment-2.3", "segment-3.0")
        ),
        pytest.param(
            'import Analytics from "@rudderstack/rudder-sdk-node";'
            "const analytics = new Analytics(key, { dataPlaneUrl: url, logLevel: 'silent' });",
            "await analytics.flush();",
            id="rudderstack",
        ),
    ],
)
def test_a_node_analytics_sdk_records_and_links(trial, opening, closing):
    trial.server.api("assign", {"experiment": trial.key, "unit": f"{trial.key}-anonymous"})
    calls = """
        const [userId, anonymousId] = [`${E}-user`, `${E}-anonymous`];
        analytics.track({ anonymousId, event: E, properties: { revenue: 25 } });
        analytics.alias({ userId, previousId: anonymousId });
        analytics.track({ userId, event: E, properties: { value: 100 } });"""
    trial.run("node", opening + calls + closing, NODE_PACKAGES)
    assert trial.totals() == (1, 125)
