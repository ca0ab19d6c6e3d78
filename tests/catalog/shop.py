"""A shop's lake with one of everything that the catalog shows, and three days of runs, the last of which fails."""

from datetime import UTC, datetime

import pytest

import millpond

LAKE = '''
table { type = DeltaLakeTableDataObject, path = "lake/~{id}", table.name = "~{id}" }
csv { type = CsvFileDataObject, path = "in/~{id}", metadata.layer = source }

connections.warehouse {
  type = JdbcTableConnection
  url = "jdbc:postgresql://127.0.0.1:1/sales?password=url-secret"
  authMode { type = BasicAuthMode, user = "###ENV#SALES_USER###", password = literal-secret }
  metadata.description = "The database of the reporting team"
}

dataObjects {
  raw-customers = ${csv} { schema = "id int, name string, country string", metadata.subjectArea = customers }
  raw-orders = ${csv} {
    schema = "id int, customer_id int, amount decimal(9,2), status string, day date"
    metadata { subjectArea = sales, description = "The shop's nightly export" }
  }
  customers = ${table} {
    table.primaryKey = [id]
    metadata { layer = integration, subjectArea = customers, tags = [personal] }
    metadata.description = "Every version of each customer"
  }
  orders = ${table} {
    table.primaryKey = [id]
    constraints = [{ name = positive, expression = "amount > 0", description = "Refunds have their own file" }]
    metadata { layer = integration, subjectArea = sales, tags = [finance] }
    metadata.description = "Each order as it was last seen"
  }
  revenue = ${table} {
    expectations = [{
      type = SQLExpectation, name = best-buyer, aggExpression = "max(buyer)", expectation = "= 'nobody'"
      failedSeverity = Warn
    }]
    metadata { name = "Revenue by country and day", layer = report, subjectArea = sales, tags = [finance, daily] }
  }
  scores = ${table} { metadata { layer = report, subjectArea = customers, description = "Who will return" } }
  loyal = ${table} { metadata { layer = report, subjectArea = customers, tags = [personal] } }
  published {
    type = JdbcTableDataObject, connectionId = warehouse, table { db = public, name = revenue }
    metadata.layer = export
  }
}

actions {
  keep-customers { type = HistorizeAction, inputId = raw-customers, outputId = customers, metadata.feed = load }
  load-orders {
    type = DeduplicateAction, inputId = raw-orders, outputId = orders, metadata.feed = load
    transformers = [{ type = FilterTransformer, filterClause = "status <> 'test'" }]
  }
  sum-revenue {
    type = CustomDataFrameAction, inputIds = [orders, customers], outputIds = [revenue]
    metadata { feed = report, description = "Adds up the **paid** orders" }
    transformers = [{
      type = SQLDfsTransformer
      code.revenue = """
        select c.country, o.day, sum(o.amount) as total, count(*) as orders, max(c.name) as buyer
        from orders o
        join customers c on c.id = o.customer_id and year(c.dl_ts_delimited) = 9999
        where o.status = 'paid'  -- open ones may still be cancelled
        group by c.country, o.day
      """
    }]
  }
  score {
    type = CopyAction, inputId = customers, outputId = scores, metadata.feed = report
    transformers = [{ type = ScalaClassSparkDfTransformer, className = steps.score }]
  }
  pick-loyal {
    type = CopyAction, inputId = scores, outputId = loyal, metadata.feed = report
    transformers = [{ type = SQLDfTransformer, code = "select id as customer_id from scores where score > 1" }]
  }
  publish { type = CopyAction, inputId = revenue, outputId = published, metadata.feed = export }
}

schedules.nightly { cron = "30 2 * * *", feed = "load|report", timezone = "Europe/Zurich", retries = 2 }
'''

REVENUE = """\
What the shop has taken, for the finance team's **daily report**. An order counts on the day it was placed.

## Columns
@column total The sum of paid orders, in `CHF`
@column `buyer` The last buyer
by name
"""

STEPS = """
def score(table, context):
    return table.select(["id"]).append_column("score", table["id"])
"""

COORDINATOR = """\
<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="archive" frequency="${coord:days(1)}"
                 start="2024-01-01T02:30Z" end="2034-01-01T02:30Z" timezone="UTC">
  <datasets>
    <dataset name="exports" frequency="${coord:days(1)}" initial-instance="2024-01-01T02:30Z" timezone="UTC">
      <uri-template>s3a://shop:dataset-secret@exports/${YEAR}-${MONTH}-${DAY}</uri-template>
    </dataset>
  </datasets>
  <input-events>
    <data-in name="today" dataset="exports"><instance>${coord:current(0)}</instance></data-in>
  </input-events>
  <action><workflow><app-path>/apps/archive</app-path></workflow></action>
</coordinator-app>
"""

FILES = {
    "lake.conf": LAKE,
    "steps.py": STEPS,
    "description/dataObjects/revenue.md": REVENUE,
    "archive/coordinator.xml": COORDINATOR,
    "in/raw-customers/all.csv": "id,name,country\n1,Quirinus,CH\n2,Xanthippe,DE\n",
}
PRIVATE = ("url-secret", "literal-secret", "dataset-secret", "Quirinus", "Xanthippe", "777.77")


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def deliver(root, day, count, amount="12.50"):
    rows = "".join(f"{day * 1000 + n},{n % 2 + 1},{amount},paid,2024-01-{day:02}\n" for n in range(count))
    write(root, {"in/raw-orders/all.csv": f"id,customer_id,amount,status,day\n{rows}"})
    millpond.load(root).run("load|report", reference_time=datetime(2024, 1, day, tzinfo=UTC))


def build(root):
    write(root, FILES)
    deliver(root, 1, 30)
    deliver(root, 2, 45)
    with pytest.raises(millpond.MillpondError):
        deliver(root, 3, 1, "-777.77")
    return root
