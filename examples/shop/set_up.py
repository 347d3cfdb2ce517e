"""Creates and starts the shop's experiment, given an admin key as the argument."""

import json
import os
import sys
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

URL = os.environ.get("MANYARM_URL", "http://127.0.0.1:8000")
METRIC = {
    "key": "shop-purchase",
    "name": "Shop purchase",
    "event": "shop_purchase",
    "kind": "conversion",
    "window_hours": 1,
}
EXPERIMENT = {
    "key": "shop-button",
    "name": "Shop button",
    "metric": "shop-purchase",
    "practical_difference": 0.02,
    "arms": [
        {"key": "control"},
        {"key": "green", "payload": {"label": "Buy", "colour": "#15803d"}},
        {"key": "today", "payload": {"label": "Get it today", "colour": "#c2410c"}},
    ],
}


def post(route: str, body: object, key: str) -> None:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    try:
        urlopen(Request(f"{URL}/api/v1/{route}", json.dumps(body).encode(), headers)).close()
    except HTTPError as error:
        sys.exit(f"{route}: {error.read().decode()}")
    except URLError as error:
        sys.exit(f"No Manyarm at {URL} ({error.reason}). Start it with `make run`.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: set_up.py ADMIN_KEY")
    post("metrics", METRIC, sys.argv[1])
    post("experiments", EXPERIMENT, sys.argv[1])
    post("experiments/shop-button/start", {}, sys.argv[1])
    print(f"Shop button is running: {URL}/admin/")
