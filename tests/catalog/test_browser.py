"""The site in headless Chromium, opened from disk and from its server."""

import pytest
from catalog import shop as shop_project
from catalog.pages import KINDS_OF_PAGE, MARKUP, long_chain


def boxes(page, kind=".object"):
    return sorted(page.locator(f".graph {kind} > text:not(.detail)").all_text_contents())


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 375)])
def test_every_kind_of_page_fits_its_window(page, site, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for name in KINDS_OF_PAGE:
        page.goto((site / f"{name}.html").as_uri())
        facts = page.evaluate("[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]")
        assert facts == [width, "rgb(14, 20, 24)" if scheme == "dark" else "rgb(246, 248, 249)"], name


def test_search_and_filters(page, shop, serve):
    with serve(shop) as url:
        page.goto(url)
        for typed, first in [("personal", "customers"), ("close-missing", "closeMissing"), ("CHF", "total")]:
            page.fill("#search", typed)
            page.wait_for_selector(f"#results a:first-child b:text-is('{first}')")
        page.keyboard.press("Enter")
        assert "total" in page.wait_for_selector("tr:target").inner_text()
        page.click(".chip:has-text('finance')")
        page.wait_for_selector("output:text('2 of 8')")
        page.fill("[name=q]", "customer_id")
        assert page.locator("tbody tr:visible b").all_inner_texts() == ["orders"]


def test_the_graph_focuses(page, site):
    page.goto((site / "lineage.html").as_uri())
    assert len(boxes(page)) == 8
    page.click(".graph a[href='#orders']")
    page.wait_for_selector("#panel h2:text('orders')")
    assert boxes(page) == ["orders", "published", "raw-orders", "revenue"]
    page.select_option("[name=depth]", "1")
    page.select_option("[name=direction]", "downstream")
    assert (boxes(page), boxes(page, ".action")) == (["orders", "revenue"], ["sum-revenue"])
    page.select_option("[name=column]", "status")
    page.wait_for_selector("#panel h3:text('It decides the rows of (1)') + a:text('revenue')")
    page.select_option("[name=column]", "amount")
    page.wait_for_selector(".column:has-text('total')")
    assert boxes(page, ".column") == ["amount", "total"]


def test_the_graph_can_be_dragged_and_zoomed(page, site):
    page.goto((site / "lineage.html").as_uri())
    box = page.locator(".graph a[href='#orders']")
    before = box.bounding_box()
    box.hover()
    page.mouse.down()
    page.mouse.move(before["x"], before["y"] + 150, steps=3)
    page.mouse.up()
    assert box.bounding_box()["y"] > before["y"] + 100 and "#" not in page.url
    page.get_by_label("Zoom in").click()
    assert box.bounding_box()["width"] > before["width"] * 1.3


def test_names_and_descriptions_stay_text(page, lake):
    text = f'"{MARKUP} [a](javascript:alert(2))"'
    metadata = f"metadata {{ name = {text}, description = {text}, layer = {text}, tags = [{text}] }}"
    lake.one_action(source=f'type = CsvFileDataObject, schema = "id int, `{MARKUP}` int", {metadata}')
    assert lake.cli("catalog", "--out", "site").status == 0
    for name in ("index", "data-objects", "data-objects/src"):
        page.goto((lake.root / f"site/{name}.html").as_uri())
        assert MARKUP in page.inner_text("main")
        assert page.locator("main img, a[href^=javascript]").count() == 0
    page.click("#column-1 .number a")
    assert page.inner_text("#panel h2") == MARKUP
    page.fill("#search", "onerror")
    assert page.inner_text("#results a:first-child b") == MARKUP


def test_the_search_puts_exact_and_described_hits_first_and_reaches_all(page, site):
    page.goto((site / "index.html").as_uri())
    firsts = {
        "raw_orders.amount": "amount raw-orders column",
        "CsvFileDataObject": "CsvFileDataObject ",
        "total": "total revenue: The",
    }
    for typed, first in firsts.items():
        page.fill("#search", typed)
        page.wait_for_selector(f"#results a:first-child b:text-is('{first.split()[0]}')")
        assert " ".join(page.inner_text("#results a:first-child").split()).startswith(first)
    page.fill("#search", "path")
    left = int(page.inner_text("#results button").split("(")[1].split()[0])
    while page.locator("#results button").count():
        page.click("#results button")
    assert page.locator("#results a:visible").count() == 40 + left


def test_the_focus_box_finds_a_match_or_says_so(page, site):
    def enter(text):
        page.fill("[name=focus]", text)
        page.press("[name=focus]", "Enter")

    page.goto((site / "lineage.html").as_uri())
    enter("Raw_Orders")
    assert page.inner_text("#panel h2") == "raw-orders"
    enter("nothing")
    assert "No data object, action or column is named like" in page.inner_text("#notice")
    assert page.input_value("[name=focus]") == "nothing"
    enter("amount")
    assert sorted(page.locator("#notice a").all_inner_texts()) == ["orders.amount", "raw-orders.amount"]
    page.click("#notice a:text-is('orders.amount')")
    page.wait_for_selector("#panel h2:text-is('amount')")


def test_the_view_follows_the_keyboard_and_long_ids_differ(page, lake):
    ids = long_chain(lake)
    lake.cli("catalog", "--out", "site")
    page.set_viewport_size({"width": 800, "height": 600})
    page.goto((lake.root / "site/lineage.html").as_uri())
    assert boxes(page) == ids
    view = page.locator(".graph").bounding_box()
    page.focus("#view > a")
    for _ in range(7):
        page.keyboard.press("Tab")
        box = page.locator(".graph a:focus").bounding_box()
        assert view["x"] <= box["x"] <= view["x"] + view["width"] - box["width"]


def test_a_phone_shows_states_in_words_and_names_whole(page, site):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((site / "runs/3.html").as_uri())
    states = page.locator(".timeline td > .state:visible")
    assert {"failed", "cancelled"} <= set(states.all_inner_texts())
    assert states.evaluate_all("all => all.every((one) => one.getBoundingClientRect().right <= innerWidth)")
    page.goto((site / "data-objects/orders.html").as_uri())
    heights = page.locator(".columns :is(.name, .sources a)").evaluate_all("all => all.map((one) => one.offsetHeight)")
    assert heights and max(heights) < 25


def test_a_mistake_is_served_with_its_place(browser, lake, serve):
    shop_project.write(lake.root, shop_project.FILES)
    with serve(lake.root) as url, browser.new_page() as page:
        lake.configure(shop_project.LAKE.replace("inputId = scores", "inputId = scorse"))
        page.goto(f"{url}actions/pick-loyal.html")
        message = page.inner_text(".message")
        assert message.startswith("lake.conf:") and "did you mean 'scores'?" in message


def test_a_reload_shows_the_present_state(page, lake, serve):
    lake.one_action(source="type = CsvFileDataObject")
    lake.write("src/a.csv", "id\n1\n")
    with serve(lake.root) as url:
        page.goto(f"{url}data-objects/src.html")
        assert page.locator(".columns .name").all_inner_texts() == ["id"]
        lake.write("src/a.csv", "id,colour\n1,red\n")
        page.reload()
        assert page.locator(".columns .name").all_inner_texts() == ["id", "colour"]
