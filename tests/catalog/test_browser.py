"""The site in headless Chromium, opened from disk and from its server."""

import pytest

KINDS_OF_PAGE = "index data-objects data-objects/revenue actions/sum-revenue connections/warehouse lineage runs runs/3"
KINDS_OF_PAGE += " schedules options options/actions"
MARKUP = "<img src=x onerror=alert(1)></script>"


def boxes(page, kind=".object"):
    return sorted(page.locator(f".graph {kind} > text:not(.detail)").all_text_contents())


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 375)])
def test_every_kind_of_page_fits_its_window(page, site, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for name in KINDS_OF_PAGE.split():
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
