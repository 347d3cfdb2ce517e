"""The plain text of 0.1.0's channels is gone after the upgrade. Other tests see them send."""

import json

from tests.servers import ROOT
from tests.upgrade import stored


def test_no_file_holds_a_channels_address_or_secret():
    folder = stored.DATA / "0.1.0" / "sqlite"
    secrets = ["secret-token", json.loads((folder / "known.json").read_text())["signing_secret"]]
    with stored.empty_place(ROOT, "sqlite") as place:

        def found():
            data = b"".join(path.read_bytes() for path in place.home.glob("manyarm.sqlite3*"))
            return [secret.encode() in data for secret in secrets]

        place.lay_out(folder)
        assert found() == [True, True]
        place.run("read state", folder)
        assert found() == [False, False]
