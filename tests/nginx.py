"""An nginx of one's own on loopback, with the configuration that the docs give."""

import re
import subprocess
from contextlib import contextmanager

from tests.servers import ROOT, listening, wait_for

TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def documented_servers(replacements):
    page = (ROOT / "docs/operations.md").read_text(encoding="utf-8")
    (text,) = re.findall(r"^```nginx\n(.*?)^```", page, re.S | re.M)
    for example, ours in replacements.items():
        assert example in text
        text = text.replace(example, str(ours))
    return text


@contextmanager
def tls_proxy(folder, upstream, certificate, https_port, http_port):
    """It answers for `localhost`. The certificate's file holds its key too."""
    servers = documented_servers(
        {
            "listen 443": f"listen 127.0.0.1:{https_port}",
            "listen 80": f"listen 127.0.0.1:{http_port}",
            "https://manyarm.example.com": f"https://localhost:{https_port}",
            "manyarm.example.com": "localhost",
            "/etc/ssl/manyarm/chain.pem": certificate,
            "/etc/ssl/manyarm/key.pem": certificate,
            "http://127.0.0.1:8000": upstream,
        }
    )
    paths = "".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {paths}\n{servers} }}"
    )
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(lambda: process.poll() is not None or listening(https_port), "nginx")
            assert process.poll() is None
            yield
        finally:
            process.kill()
