import runpy

import dagster


def materialize(shop, selection=None):
    assets = runpy.run_path(str(shop / "definitions.py"))["assets"]
    with dagster.instance_for_test(overrides={"telemetry": {"enabled": False}}) as instance:
        result = dagster.materialize([assets], instance=instance, selection=selection, raise_on_error=False)
    rows = {
        event.asset_key.to_user_string(): event.materialization.metadata["dagster/row_count"].value
        for event in result.get_asset_materialization_events()
    }
    checks = {one.check_name: one.passed for one in result.get_asset_check_evaluations()}
    return result.success, rows, checks


def test_assets_have_their_lineage(shop):
    found = runpy.run_path(str(shop / "definitions.py"))
    dagster.Definitions.validate_loadable(found["defs"])
    specs = {spec.key.to_user_string(): spec for spec in found["assets"].specs}
    assert {name: [one.asset_key.to_user_string() for one in spec.deps] for name, spec in specs.items()} == {
        "orders": ["raw_orders"],
        "totals": ["orders"],
    }
    [source] = specs["totals"].metadata["dagster/column_lineage"].deps_by_column["total"]
    assert (source.asset_key, source.column_name) == (dagster.AssetKey("orders"), "amount")


def test_runs_report_rows_and_checks(shop):
    assert materialize(shop, ["orders"]) == (True, {"orders": 3}, {"positive": True})
    assert materialize(shop) == (True, {"totals": 2}, {"several": True})
    assert materialize(shop) == (True, {}, {})
    (shop / "landing/orders.csv").write_text("id,customer,amount\n1,Ann,1\n")
    assert materialize(shop) == (True, {"orders": 1, "totals": 1}, {"positive": True, "several": False})
    (shop / "landing/orders.csv").write_text("id,customer,amount\n1,Ann,-1\n")
    assert materialize(shop) == (False, {}, {"positive": False})
