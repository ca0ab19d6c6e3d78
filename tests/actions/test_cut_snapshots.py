"""A snapshot that lacks most keys closes nothing."""

import pytest

import millpond


def load(folder, ids, settings=""):
    rows = "".join(f"{id_},{id_ % 3},2024-01-01 00:00:00\n" for id_ in ids)
    (folder / "in.csv").write_text(f"id,shop,at\n{rows}")
    (folder / "p.conf").write_text(f"""
    dataObjects.src {{ type = CsvFileDataObject, path = in.csv, schema = "id int, shop int, at timestamp" }}
    dataObjects.t {{ type = DeltaLakeTableDataObject, path = t, table {{ name = t, primaryKey = [id] }} }}
    actions.load {{ type = HistorizeAction, inputId = src, outputId = t, {settings} }}
    """)
    millpond.load(folder).run()


def current(folder):
    return millpond.load(folder).sql("select id from t where year(dl_ts_delimited) = 9999").num_rows


@pytest.mark.parametrize("settings", ["", "sourceTimestampColumn = at,"])
def test_a_cut_snapshot_closes_nothing_until_it_is_allowed(tmp_path, settings):
    load(tmp_path, range(1000), settings)
    with pytest.raises(millpond.MillpondError, match="lacks 501 of the 1,000 current keys"):
        load(tmp_path, range(499), settings)
    assert current(tmp_path) == 1000
    load(tmp_path, range(499), f"{settings} allowShrinkingSnapshot = true")
    assert current(tmp_path) == 499


@pytest.mark.parametrize(("before", "after"), [(1200, 600), (999, 1)])
def test_half_of_the_keys_or_a_small_history_may_go(tmp_path, before, after):
    load(tmp_path, range(before))
    load(tmp_path, range(after))
    assert current(tmp_path) == after


def test_only_the_keys_that_may_be_closed_count(tmp_path):
    load(tmp_path, range(3000))
    with pytest.raises(millpond.MillpondError, match="lacks 999 of the 1,000 current keys of 't' that it covers"):
        load(tmp_path, [0], 'filterClause = "shop = 0"')
