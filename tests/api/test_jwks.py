import json
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import jwt
import pytest
from api.test_auth import NOTES, SECRET, bearer
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from millpond.api.transport import jwks

KEYS = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("old", "new")}
OPTIONS = {"issuer": "us", "audience": ["shop"]}


def published(name, **more):
    return {**ECAlgorithm.to_jwk(KEYS[name].public_key(), as_dict=True), "kid": name, **more}


def signed(name, **claims):
    token = jwt.encode({"iss": "us", "aud": "shop", **claims}, KEYS[name], "ES256", {"kid": name})
    return {"Authorization": f"Bearer {token}"}


def from_address(url, options=OPTIONS):
    return {"vertx": {"config": {"jwtAuth": {"jwksUrl": url, "jwtOptions": options}}}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"keys": self.server.keys}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def provider(monkeypatch):
    """Its `seconds` are the clock by which keys age."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(keys=[published("old")], status=200, fetches=0, seconds=0)
        server.url = f"http://127.0.0.1:{server.server_port}/keys"
        monkeypatch.setattr(jwks, "monotonic", lambda: server.seconds)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_keys_are_cached_rotated_and_outlast_an_outage(api, provider):
    def after(seconds, *names):
        provider.seconds += seconds
        return [api.post("{ __typename }", signed(name)).status_code for name in names], provider.fetches

    api.script(NOTES, engines=from_address(provider.url)).start()
    assert api.post("{ __typename }", signed("old", aud="other")).status_code == 401
    assert after(0, "old", "new", "new") == ([200, 401, 401], 1)
    provider.keys.append(published("new"))
    assert after(31, "old") == ([200], 1)
    assert after(0, "new", "old") == ([200, 200], 2)
    provider.keys.pop(0)
    assert after(301, "old", "new") == ([401, 200], 3)
    with api.socket(signed("new")):
        pass
    provider.status = 500
    assert after(301, "new", "new") == ([200, 200], 4)
    assert after(3600, "new") == ([503], 5)
    provider.status = 200
    assert after(31, "new") == ([200], 6)
    provider.keys = []
    assert after(301, "new") == ([401], 7)


def test_only_public_signing_keys_count(api, provider):
    private = rsa.generate_private_key(65537, 2048)
    secret = {"kty": "oct", "k": urlsafe_b64encode(SECRET.encode()).decode()}
    public = RSAAlgorithm.to_jwk(private.public_key(), as_dict=True)
    provider.keys = [published("old", use="enc"), secret, {"kty": "new"}, {"kty": "RSA"}, 7, public]
    api.script(NOTES).write("api.conf", f'api.jwt {{ jwksUrl = "{provider.url}", issuer = us, audience = shop }}')
    api.start()
    tokens = [bearer(1, private, "RS256"), signed("old"), bearer(), {"Authorization": "Bearer x"}]
    assert [api.post("{ __typename }", headers).status_code for headers in tokens] == [200, 401, 401, 401]


def test_a_wrong_address_stops_the_server_from_starting(api, provider):
    def refusal(*settings):
        return api.script(NOTES, engines=from_address(*settings)).refusal()

    assert "needs an 'issuer' and an 'audience'" in refusal(provider.url, {"issuer": "us"})
    assert "must start with https://" in refusal(provider.url.replace("http", "ftp"))
    provider.keys = [published("old", use="enc")]
    assert "no public signing key" in refusal(provider.url)
    provider.keys = None
    assert "not JSON with a list of 'keys'" in refusal(provider.url)
    provider.status = 404
    assert "the status 404" in refusal(provider.url)
    api.script(NOTES).write("api.conf", f'api.jwt.jwksUrl = "{provider.url}"')
    assert "needs an 'issuer' and an 'audience'" in api.refusal()


def test_plain_http_is_only_for_this_machine():
    assert "https://" in jwks.address_problem("http://login.invalid/keys")
    assert jwks.address_problem("https://login.invalid/keys") is None
