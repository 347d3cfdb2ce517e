"""A small OpenID Connect provider on loopback: discovery, keys, the code flow with PKCE."""

import base64
import hashlib
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT, SECRET = "manyarm", "secret"


def new_key():
    return ECKey.generate_key("P-256", {"kid": "one"})


class Provider(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.issuer, self.key = f"http://127.0.0.1:{self.server_port}", new_key()
        self.grants = {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def sign_in(self, address, claims, key=None, userinfo=None):
        """A person signs in at `address`. Gives the address that their browser is sent back to."""
        asked = dict(parse_qsl(urlsplit(address).query))
        now, code = int(time.time()), uuid.uuid4().hex
        claims = {
            "iss": self.issuer,
            "sub": code,
            "aud": asked["client_id"],
            "nonce": asked["nonce"],
            "iat": now,
            "exp": now + 60,
        } | claims
        self.grants[code] = {
            "challenge": asked["code_challenge"],
            "id_token": jwt.encode({"alg": "ES256", "kid": "one"}, claims, key or self.key),
            "userinfo": claims | (userinfo or {}),
        }
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        if self.path == "/.well-known/openid-configuration":
            names = ("authorization", "token", "userinfo")
            self.reply(
                {f"{name}_endpoint": f"{issuer}/{name}" for name in names}
                | {"issuer": issuer, "jwks_uri": f"{issuer}/keys"}
                | {"id_token_signing_alg_values_supported": ["ES256"]}
            )
        elif self.path == "/keys":
            self.reply({"keys": [self.server.key.as_dict(private=False)]})
        else:
            self.reply(self.server.grants[self.headers["Authorization"].split()[1]]["userinfo"])

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        grant = self.server.grants[form["code"]]
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        client = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        if client == f"{CLIENT}:{SECRET}" and proof.decode().rstrip("=") == grant["challenge"]:
            token = {"token_type": "Bearer", "access_token": form["code"]}
            self.reply(token | {"id_token": grant["id_token"]})
        else:
            self.reply({"error": "invalid_client"}, 401)

    def reply(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
