import os
import subprocess
import sys

import millpond


def airflow(shop, *arguments):
    settings = {
        "AIRFLOW_HOME": str(shop / ".airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(shop / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
        "SCARF_ANALYTICS": "false",
    }
    command = [sys.executable, "-m", "airflow", *arguments]
    return subprocess.run(
        command, env=os.environ | settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_a_dag_builds_the_tables_and_stops_at_bad_rows(shop):
    def totals():
        return millpond.load(shop).sql("select cast(total as double) from totals order by 1").column(0).to_pylist()

    assert (done := airflow(shop, "db", "migrate")).returncode == 0, done.stdout
    assert (done := airflow(shop, "dags", "test", "shop")).returncode == 0, done.stdout
    assert totals() == [7, 14.75]

    (shop / "landing/orders.csv").write_text("id,customer,amount\n1,Ann,-1\n")
    done = airflow(shop, "dags", "test", "shop")
    assert done.returncode != 0
    assert "breaks the constraint 'positive'" in done.stdout
    assert totals() == [7, 14.75]
