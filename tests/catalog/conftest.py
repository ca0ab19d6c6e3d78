import shutil
from contextlib import contextmanager
from threading import Thread

import pytest
from catalog import shop as shop_project
from scratch_project import require

import millpond
from millpond.catalog.server import CatalogServer
from millpond.cli import main

QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return shop_project.build(tmp_path_factory.mktemp("catalog") / "shop")


@pytest.fixture(scope="session")
def site(shop):
    assert main(["-C", str(shop), "catalog", "--out", "site"]) == 0
    return shop / "site"


@pytest.fixture
def serve():
    @contextmanager
    def serving(root):
        with CatalogServer(millpond.load(root), 0, 50, list) as server:
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield server.url
            finally:
                server.shutdown()

    return serving


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(path := shutil.which("chromium"), "chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-sync", "--no-first-run"])


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a broken address, a dialog, or a request that leaves the site."""
    page, troubles = browser.new_page(viewport={"width": 1360, "height": 800}), []
    page.set_default_timeout(15_000)
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(("file:", "http://127.0.0.1:")) or troubles.append(sent.url))
    yield page
    page.close()
    assert troubles == []
