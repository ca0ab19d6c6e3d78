import base64
import time

import pytest


def download(lake, url, settings="", target="type = CsvFileDataObject"):
    lake.configure(f"""
        dataObjects.web {{ type = WebserviceFileDataObject, url = "{url}", retryWaitMs = 1, {settings} }}
        dataObjects.stg {{ path = stg, {target} }}
        actions.get {{ type = FileTransferAction, inputId = web, outputId = stg }}
    """)


def test_a_download_replaces_the_last_one_only_when_it_is_complete(lake, web):
    download(lake, f"{web.url}/a")
    web.answers["/a"] = "id\n1\n"
    lake.run()
    web.answers["/a"] = (200, {"Content-Length": 1000}, "id\n2")
    assert "(4 tries)" in lake.failure()
    web.answers["/a"] = (404, {}, "")
    web.requests.clear()
    assert "404 Not Found" in lake.failure()
    assert len(web.requests) == 1
    assert lake.files("stg") == {"result.csv": b"id\n1\n"}


def test_passing_faults_are_retried(lake, web):
    download(lake, f"{web.url}/a", "readTimeoutMs = 200")
    web.answers["/a"] = [(503, {"Retry-After": 0}, "busy"), lambda _: time.sleep(0.5), (429, {}, ""), "id\n1\n"]
    lake.run()
    assert lake.files("stg") == {"result.csv": b"id\n1\n"}


AUTH_MODES = [
    ('type = BasicAuthMode, user = ann, passwordVariable = "ENV#PW"', "Authorization", "Basic YW5uOnMzY3JldA=="),
    ('type = TokenAuthMode, token = "###FILE#keys;api###"', "Authorization", "Bearer s3cret"),
    ('type = AuthHeaderMode, header-name = X-Key, secret-variable = "CLEAR#s3cret"', "X-Key", "s3cret"),
    ('type = TokenAuthMode, tokenType = Key, token = "###VAULT#t###"', "Authorization", "Key s3cret"),
]


@pytest.mark.parametrize(("mode", "header", "value"), AUTH_MODES)
def test_credentials_stay_with_their_host(lake, web, other_web, monkeypatch, mode, header, value):
    monkeypatch.setenv("PW", "s3cret")
    lake.write("keys", "api2 = other\napi : s3cret \n")
    lake.write("vault.py", "class Vault:\n  def __init__(s, o): s.o = o\n  def get_secret(s, n): return s.o['a'] + n\n")
    lake.configure("global.secretProviders.VAULT { className = vault.Vault, options.a = s3cre }", "global.conf")
    settings = (
        f'authMode {{ {mode} }}, additionalHeaders.X-Team = t, followRedirects = true, pagingLinkRegex = "next=(.+)"'
    )
    download(lake, f"{web.url}/a", settings, "type = JsonFileDataObject")
    web.answers = {"/a": (302, {"Location": "/b", "Set-Cookie": "id=1"}, ""), "/b": f"next={other_web.url}/c"}
    web.answers["/d"] = (307, {"Location": f"{other_web.url}/e"}, "")
    other_web.answers = {"/c": f"next={web.url}/d", "/e": "end"}
    lake.run()
    assert [request.headers[header] for request in web.requests] == [value] * 3
    assert [request.headers[name] for request in other_web.requests for name in (header, "X-Team", "Cookie")] == [
        None
    ] * 6
    assert sorted(lake.files("stg")) == ["result-0.json", "result-1.json", "result-2.json"]


def test_secrets_are_not_shown(lake, web):
    download(lake, f"http://ann:hunter2@127.0.0.1:{web.port}/a?api_key=abc123")
    shown = "".join(result.out + result.err for result in (lake.cli("run"), lake.cli("config")))
    assert "404" in shown
    assert "hunter2" not in shown
    assert "abc123" not in shown
    assert base64.b64decode(web.requests[0].headers["Authorization"].split()[1]) == b"ann:hunter2"


def test_an_unset_secret_is_named(lake, web):
    download(lake, web.url, 'authMode { type = TokenAuthMode, token = "###ENV#NO_SUCH_TOKEN###" }')
    assert lake.errors() == []
    assert "the environment variable NO_SUCH_TOKEN is not set" in lake.failure()


@pytest.mark.parametrize(
    ("settings", "answer", "message"),
    [
        ("", (301, {"Location": "/b"}, ""), "set followRedirects = true"),
        ("followRedirects = true", (301, {"Location": "/a"}, ""), "redirected more than 20 times"),
        ('pagingLinkRegex = "(/a)"', "/a", "lead back to"),
        ('pagingLinkRegex = "(file:.*)"', "file:///nowhere", "failed"),
    ],
)
def test_endless_or_unwanted_links(lake, web, settings, answer, message):
    download(lake, f"{web.url}/a", settings)
    web.answers["/a"] = answer
    assert message in lake.failure()
    assert not (lake.root / "stg").exists()


def test_a_request_for_each_partition(lake, web):
    settings = 'partitionDefs = [{ name = city, values = [Bern, "A&B"] }], partitionLayout = "?city=%city%"'
    download(lake, f"{web.url}/a", settings, "type = JsonFileDataObject, partitions = [city]")
    web.answers = {"/a?city=Bern": '{"n": 1}', "/a?city=A%26B": '{"n": 2}'}
    lake.run()
    assert "city=Bern/city-Bern.json" in lake.files("stg")
    assert lake.sql("select * from stg") == [(1, "Bern"), (2, "A&B")]


def test_files_are_sent_once_each(lake, web):
    target = f'type = WebserviceFileDataObject, url = "{web.url}/in", writeMethod = put'
    lake.configure(f"""
        dataObjects {{ src {{ type = CsvFileDataObject, path = src }}, web {{ {target} }} }}
        actions.send {{ type = FileTransferAction, inputId = src, outputId = web }}
    """)
    lake.write("src/a.csv", "a")
    lake.write("src/b.csv", "b")
    web.answers["/in"] = ["", (503, {}, "")]
    assert "503" in lake.failure()
    sent = [(request.method, request.headers["Content-Type"], request.body) for request in web.requests]
    assert sent == [("PUT", "text/csv", b"a"), ("PUT", "text/csv", b"b")]


NEXT = "/b?x=%C3%A9%F0%9F%98%80&y=a'b&copy=1"
LINKS = {
    "Link header": ("", {"Link": f'</a>; rel="first", <{NEXT}>; rel="next"'}, "[]"),
    "pattern for the Link header": ('<([^>]+)>; rel="next["]', {"Link": f'<{NEXT}>; rel="next"'}, "[]"),
    "another header": ("X-Next: (.+)", {"X-Next": NEXT}, "[]"),
    "JSON": ('"next":"(.+)"}', {}, r'{"next":"\/b\u003Fx\u003d\u00e9\ud83d\ude00\u0026y=a\u0027b&copy=1"}'),
    "XML": ("<n>([^<]+)", {}, "<n> &#x2F;b?x=&#233;&#x1F600;&#38;y=a&apos;b&amp;copy=1 </n>"),
    "CDATA": ("<n>(.+)</n>", {}, f"<n><![CDATA[{NEXT}]]></n>"),
}


@pytest.mark.parametrize(("pattern", "headers", "body"), LINKS.values(), ids=list(LINKS))
def test_the_next_page_is_found_however_its_link_is_written(lake, web, pattern, headers, body):
    download(lake, f"{web.url}/a", pattern and f'pagingLinkRegex = """{pattern}"""', "type = RawFileDataObject")
    web.answers = {"/a": (200, headers, body), NEXT: "end"}
    lake.run()
    assert lake.files("stg") == {"result-0": body.encode(), "result-1": b"end"}
