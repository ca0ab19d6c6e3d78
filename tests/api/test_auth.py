import time
from base64 import b64encode

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.exceptions import ConnectionClosed

SECRET = "thirty-two bytes, and a few more!!"
KEY = {"algorithm": "HS256", "buffer": b64encode(SECRET.encode()).decode()}
NOTES = """
    /*+no_query */
    CREATE TABLE Note (body STRING NOT NULL, owner BIGINT NOT NULL METADATA FROM 'auth.user.id');
    Mine(me BIGINT NOT NULL METADATA FROM 'auth.user.id') := SELECT body FROM Note WHERE owner = :me;
    Written(me BIGINT NOT NULL METADATA FROM 'auth.user.id') := SUBSCRIBE SELECT body FROM Note WHERE owner = :me;
    Numbers(k INT) := SELECT CAST(body AS INT) AS n FROM Note;
"""


def guarded(**settings):
    return {"vertx": {"authKind": ["JWT"], "config": {"jwtAuth": {"pubSecKeys": [KEY], **settings}}}}


def bearer(user=1, key=SECRET, algorithm="HS256", **claims):
    token = jwt.encode({"iss": "us", "aud": "shop", "user": {"id": user}, **claims}, key, algorithm)
    return {"Authorization": f"Bearer {token}"}


def test_tokens_and_claims(api, eventually):
    api.script(NOTES, engines=guarded(jwtOptions={"issuer": "us", "audience": ["shop"]})).start()
    refused = [{}, {"Authorization": "Bearer x"}, bearer(key=SECRET[::-1]), bearer(key=None, algorithm="none")]
    refused += [bearer(exp=1), bearer(nbf=2**40), bearer(iss="u"), bearer(aud="other")]
    assert [api.post("{ __typename }", headers).status_code for headers in refused] == [401] * len(refused)

    with api.socket(bearer(2)) as socket:
        socket.say("subscribe", id="a", payload={"query": "subscription { Written { body } }"})
        socket.say("ping")
        socket.hear()
        for user in (1, 2):
            api.data(f'mutation {{ Note(event: {{body: "of {user}"}}) {{ body }} }}', bearer(user))
        assert socket.hear()["payload"] == {"data": {"Written": {"body": "of 2"}}}
    eventually(lambda: api.data("{ Mine { body } }", bearer(1)), {"Mine": [{"body": "of 1"}]})
    assert api.error("{ Mine { body } }", bearer(None)) == "this needs a token with the claim 'user.id'"
    assert "Unknown argument 'me'" in api.error("{ Mine(me: 2) { body } }", bearer(1))
    assert "owner" in api.error('mutation { Note(event: {body: "", owner: 2}) { body } }', bearer(1))
    assert api.error("{ Numbers { n } }", bearer(3)) == "this field has failed; the server's log says why"

    with pytest.raises(ConnectionClosed, match="4403"), api.socket():
        pass
    with pytest.raises(ConnectionClosed, match="expired"), api.socket(bearer(exp=int(time.time()) + 2)) as socket:
        socket.hear()


def test_a_public_key_from_the_environment(api, monkeypatch):
    private = ec.generate_private_key(ec.SECP256R1())
    pem = private.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    api.script(NOTES, engines=guarded(pubSecKeys=[{"algorithm": "ES256", "buffer": "${SIGNER}"}]))
    assert "SIGNER is not set" in api.refusal()
    monkeypatch.setenv("SIGNER", b64encode(pem).decode())
    assert api.start().data("{ Mine { body } }", bearer(1, private, "ES256")) == {"Mine": []}
    assert api.post("{ Mine { body } }", bearer()).status_code == 401


UNSUPPORTED = {
    "another kind": ({"vertx": {"authKind": ["JWT", "OAUTH"]}}, "'OAUTH' is not supported"),
    "its other name": ({"vertx": {"enabledAuth": ["OAUTH"]}}, "'OAUTH' is not supported"),
    "no keys": ({"vertx": {"authKind": "JWT"}}, "needs a list of keys"),
    "oauth": ({"vertx": {"config": {"oauthConfig": {"site": "x"}}}}, "oauthConfig' is not supported"),
    "a slip": ({"vertx": {"authkind": "JWT"}}, "authkind' is not supported"),
    "tls": ({"vertx": {"config": {"httpServerOptions": {"ssl": True}}}}, "ssl' is not supported"),
    "a key store": (guarded(keyStore={"path": "x"}), "keyStore' is not supported"),
    "scopes": (guarded(jwtOptions={"scopes": ["x"]}), "scopes' is not supported"),
    "no signature": (guarded(pubSecKeys=[{**KEY, "algorithm": "none"}]), "HS256, HS384"),
    "a short secret": (guarded(pubSecKeys=[{**KEY, "buffer": "c2hvcnQ="}]), "at least 32 bytes"),
    "no key": (guarded(pubSecKeys=[{**KEY, "algorithm": "RS256"}]), "no key for RS256"),
}


@pytest.mark.parametrize(("engines", "message"), UNSUPPORTED.values(), ids=list(UNSUPPORTED))
def test_an_unsupported_setting_stops_the_server_from_starting(api, engines, message):
    refusal = api.script(NOTES, engines=engines).refusal()
    assert message in refusal
    assert refusal.startswith("package.json:1:")
    assert KEY["buffer"][:12] not in refusal
