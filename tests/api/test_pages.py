import json

from api.test_auth import bearer, guarded
from api.test_rest import at
from catalog.conftest import browser, page  # noqa: F401

MARKUP = """
    /** <img src=x onerror=alert(1)> */
    Marked := SELECT id FROM _Customers;
"""


def test_the_explorer_shows_docs_and_runs_each_kind_of_operation(api, page):  # noqa: F811
    from playwright.sync_api import expect

    api.shop(MARKUP).start()
    page.goto(at(api, "/v1/graphiql/"))
    expect(page.locator("#docs")).to_contain_text("<img src=x onerror=alert(1)>")
    page.get_by_role("button", name="[Items!]").click()
    expect(page.locator("#docs")).to_contain_text("buyer: Customers")
    page.get_by_role("button", name="Back to all fields").click()

    page.get_by_role("button", name="Named", exact=True).click()
    page.fill("#variables", '{"name": "A"}')
    page.keyboard.press("Control+Enter")
    expect(page.locator("#result")).to_contain_text('"region": "north"')

    tip = "12345678901234567890.12"
    mutation = "mutation B($tip: Float) { Rating(event: {item: 1, stars: 1, tip: $tip}) { tip } }"
    page.fill("#query", f"query A {{ __typename }} {mutation}")
    page.select_option("#operation", "B")
    page.fill("#variables", f'{{"tip": {tip}}}')
    page.click("#run")
    expect(page.locator("#result")).to_contain_text(tip)

    page.get_by_role("button", name="Rated", exact=True).first.click()
    page.click("#run")
    expect(page.locator("#status")).to_have_text("Listening")
    api.data("mutation { Rating(event: {item: 0, stars: 4}) { id } }")
    expect(page.locator("#result")).to_contain_text('"stars": 4')
    page.click("#stop")
    expect(page.locator("#status")).to_have_text("Stopped")


def test_both_pages_send_the_given_token(api, browser):  # noqa: F811
    from playwright.sync_api import expect

    def sign_in(path):
        tab.goto(at(api, path))
        expect(tab.locator("#docs")).to_contain_text("send a token")
        tab.fill("#headers", json.dumps(bearer()))
        tab.locator("#headers").blur()

    api.shop(engines=guarded()).start()
    with browser.new_page() as tab:
        sign_in("/graphiql")
        tab.get_by_role("button", name="Rated", exact=True).first.click()
        tab.click("#run")
        expect(tab.locator("#status")).to_have_text("Listening")

        sign_in("/v1/swagger-ui")
        tab.get_by_role("button", name="GET /v1/rest/queries/Named").click()
        tab.fill("#parameter-name", "B")
        tab.click("#run")
        expect(tab.locator("#result")).to_contain_text('"name": "B"')
        tab.get_by_role("button", name="POST /v1/rest/mutations/Rating").click()
        tab.fill("#body", '{"event": [{"item": 7, "stars": 2}]}')
        tab.click("#run")
        expect(tab.locator("#result")).to_contain_text('"item": 7')
