"""The catalog of a thousand SQL steps: writing it beside `check`, and opening its largest pages in Chromium."""

import shutil
import statistics
import time

from harness import MILLPOND, Contender
from playwright.sync_api import sync_playwright
from steps import CHAIN, QUERIES

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def measure(bench):
    count, site = bench.sized(1000), bench.folder / "site"
    project = write_project(bench, count)
    writing = [MILLPOND, "catalog", "--out", site]
    contenders = [
        Contender("millpond check", [MILLPOND, "check"], project),
        Contender("millpond catalog --out", writing, project, lambda: shutil.rmtree(site, ignore_errors=True)),
    ]
    bench.race(f"Write the catalog of {count:,} SQL steps", contenders)
    print("\nOpen a page from disk, until it is painted")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for page in ("index.html", "lineage.html", "data-objects.html", "data-objects/step_0.html"):
            seconds = statistics.median(opening(browser, site / page) for _ in range(bench.rounds))
            print(f"  {page:<34}{seconds:8.3f} s", flush=True)


def write_project(bench, count):
    """The project of `steps.Steps`, which would also install dbt and SQLMesh."""
    columns = "id bigint, city string, amount bigint, score bigint"
    seed = bench.write(
        "project/seed.conf", f'dataObjects.seed {{ type = CsvFileDataObject, path = seed, schema = "{columns}" }}'
    )
    for n in range(count):
        source = f"step_{n - 1}" if n % CHAIN else "seed"
        query = QUERIES[n % len(QUERIES)].format(n=n, source=source)
        bench.write(
            f"project/step_{n}.conf",
            f"""
            dataObjects.step_{n} {{ type = DeltaLakeTableDataObject, path = "lake/~{{id}}", table.name = step_{n} }}
            actions.step_{n} {{
              type = CopyAction, inputId = {source}, outputId = step_{n}
              transformers = [{{ type = SQLDfTransformer, code = "{query}" }}]
            }}
            """,
        )
    return seed.parent


def opening(browser, path):
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate(PAINTED)
        return time.perf_counter() - start
