"""The static site in headless Firefox, opened from disk."""

import re
import shutil

import pytest
from catalog.firefox import ENTER, TAB, started
from catalog.pages import KINDS_OF_PAGE, MARKUP, long_chain, written
from deploy.working_copy import WorkingCopy
from scratch_project import require

pytestmark = pytest.mark.server
OBJECTS = ".graph .object > text:not(.detail)"


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    require(program := shutil.which("firefox-esr") or shutil.which("firefox"), "firefox is not on the PATH")
    with started(program, tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture
def tab(firefox):
    """It fails the test on a script's error or a dialog."""
    firefox.troubles.clear()
    yield firefox
    assert firefox.troubles == []


@pytest.mark.parametrize("width", [1360, 375])
def test_every_kind_of_page_is_styled_and_fits_its_window(tab, site, width):
    for name in KINDS_OF_PAGE:
        tab.open(site / f"{name}.html", width)
        assert tab.each("html", "one.scrollWidth - one.clientWidth") == [0], name
        assert tab.each("body", "getComputedStyle(one).backgroundColor") == ["rgb(246, 248, 249)"], name


def test_the_search_ranks_its_hits_and_reaches_all(tab, site):
    tab.open(site / "index.html")
    for typed, first in [("raw_orders.amount", "amount raw-orders"), ("CsvFileDataObject", "CsvFileDataObject")]:
        tab.fill("#search", typed)
        tab.wait_for("#results a", first)
    tab.fill("#search", "path")
    tab.wait_for("#results button", "Show more")
    left = int(re.search(r"\d+", tab.texts("#results button")[0])[0])
    while tab.texts("#results button"):
        tab.click("#results button")
    assert len(tab.texts("#results a")) == 40 + left
    tab.fill("#search", "CHF")
    tab.wait_for("#results a", "total")
    tab.press(ENTER)
    tab.wait_for("tr:target", "total The sum of paid orders")


def test_a_list_is_filtered(tab, site):
    tab.open(site / "data-objects.html")
    tab.fill("[name=q]", "loyal")
    assert (tab.texts("tbody tr b"), tab.texts("output")) == (["loyal"], ["1 of 8"])


def test_the_graph_is_dragged_zoomed_and_focused(tab, site):
    orders = ".graph a[href='#orders']"
    tab.open(site / "lineage.html")
    assert len(tab.texts(OBJECTS)) == 8
    before = tab.box(orders)
    tab.click(orders, drag_down=120)
    assert tab.box(orders)["y"] > before["y"] + 100 and tab.evaluate("location.hash") == ""
    tab.click("[aria-label='Zoom in']")
    assert tab.box(orders)["width"] > before["width"] * 1.3
    tab.click(orders)
    tab.wait_for("#panel h2", "orders")
    assert sorted(tab.texts(OBJECTS)) == ["orders", "published", "raw-orders", "revenue"]


def test_the_focus_box_finds_a_match_or_says_so_and_a_column_shows_what_it_decides(tab, site):
    tab.open(site / "lineage.html")
    tab.fill("[name=focus]", f"Raw_Orders{ENTER}")
    tab.wait_for("#panel h2", "raw-orders")
    tab.fill("[name=focus]", f"nothing{ENTER}")
    tab.wait_for("#notice", "No data object, action or column is named like")
    tab.fill("[name=focus]", f"amount{ENTER}")
    assert sorted(tab.texts("#notice a")) == ["orders.amount", "raw-orders.amount"]
    tab.fill("[name=focus]", f"raw-customers.country{ENTER}")
    tab.wait_for("#panel h2", "country")
    assert re.search(r"(?i)decides the rows of \(\d\).* customers", tab.texts("#panel")[0])


def test_the_view_follows_the_keyboard_and_long_ids_differ(tab, lake):
    ids = long_chain(lake)
    tab.open(written(lake) / "lineage.html", 800)
    assert sorted(tab.texts(OBJECTS)) == ids
    view = tab.box(".graph")
    tab.each("#view > a", "one.focus() || null")
    for _ in range(7):
        tab.press(TAB)
        box = tab.box(".graph a:focus")
        assert view["left"] <= box["left"] and box["right"] <= view["right"]


def test_a_phone_shows_states_in_words_and_names_whole(tab, site):
    tab.open(site / "runs/3.html", 375)
    assert {"failed", "cancelled"} <= set(tab.texts(".timeline td > .state"))
    assert max(tab.each(".timeline td > .state", "one.getBoundingClientRect().right")) <= 375
    tab.open(site / "data-objects/orders.html", 375)
    assert max(tab.each(".columns :is(.name, .sources a)", "one.offsetHeight")) < 25


def test_a_failed_run_names_its_cause_and_users_text_stays_text(tab, lake):
    schema = f"id int comment 'The key', `{MARKUP}` int"
    lake.one_action(source=f'type = CsvFileDataObject, schema = "{schema}", metadata.description = "{MARKUP}"')
    lake.write("src/a.csv", f"id,{MARKUP}\n12 EUR,1\n")
    lake.failure()
    site = written(lake)
    tab.open(site / "runs/1.html")
    assert "src/a.csv:2: column 'id': '***' does not fit the type int hint:" in tab.texts("main")[0]
    tab.open(site / "data-objects/out.html")
    [text] = tab.texts("main")
    assert "The key As in src.id" in text and "not published" in text and MARKUP in text
    tab.fill("#search", "onerror")
    tab.wait_for("#results a b", MARKUP)
    assert tab.evaluate("document.querySelectorAll('main img, #results img').length") == 0


def test_a_stopped_run_a_stale_table_and_a_sandbox_are_shown(tab, lake):
    source = "type = CsvFileDataObject"
    lake.one_action(source=source, sql="select id, amount from src")
    lake.write("src/a.csv", "id,amount\n1,2\n")
    lake.run()
    lake.one_action(source=source, sql="select id, amount, 1 as one from src")
    lake.run(sandbox="try")
    site = written(lake)
    tab.open(site / "runs/1.html")
    assert re.search("All rows: .* out published", tab.texts(".timeline")[0])
    tab.open(site / "data-objects/out.html")
    assert re.search(r"State behind rebuilt: it has new columns Age \d+ second", tab.texts("main")[0])
    tab.open(site / "sandboxes.html")
    assert "out differs 1 row stored, 1 in the sandbox one is added, as int" in tab.texts("main")[0]
    lake.write("src/a.csv", "id,amounts\n1,2\n")
    lake.failure()
    tab.open(written(lake) / "index.html")
    assert re.search("Last run failed .* unknown column 'amount'", tab.texts("main")[0])


def test_a_column_that_a_step_only_names(tab, lake):
    lake.one_action(source='type = CsvFileDataObject, schema = "id int, fax int"', sql="select * except (fax) from src")
    tab.open(written(lake) / "lineage.html")
    tab.fill("[name=focus]", f"src.fax{ENTER}")
    tab.wait_for("#panel h2", "fax")
    assert re.search(r"(?i)name.* \(1\) out", tab.texts("#panel")[0])


def test_a_failed_schedule_leads_to_its_run(tab, tmp_path, capsys):
    work = WorkingCopy(tmp_path.resolve() / "shop", capsys)
    work.pipeline()
    work.deploy()
    work.write("in/rows.csv", "id\nmany\n")
    work.work_at("2024-01-01T03:00Z")
    tab.open(written(work) / "schedules.html")
    assert re.search(r"failed 2024-01-01 02:00 UTC Run 1 .*in/rows\.csv:2", tab.texts("main")[0])
    tab.click("main a[href$='runs/1.html']")
    tab.wait_for("h1", "Run 1 failed")
