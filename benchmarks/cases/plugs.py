"""A thousand plugs in two profiles, checked beside the same actions written out, and beside twice as many plugs."""

import pyarrow as pa
import pyarrow.parquet as pq
from harness import MILLPOND, Contender

STEP = """
dataObjects."{{PLUGIN_INSTANCE_NAME}}" {
  type = DeltaLakeTableDataObject, path = "{{output}}", table.name = "{{PLUGIN_INSTANCE_NAME}}"
}
actions."{{PLUGIN_INSTANCE_NAME}}" {
  type = CopyAction, inputId = seed, outputId = "{{PLUGIN_INSTANCE_NAME}}"
  transformers = [{ type = SQLDfTransformer, code = "{{query}}" }]
}
"""
QUERY = "select id, upper(city) as city, amount + {} as amount from seed where amount > 0"


def measure(bench):
    count = bench.sized(1000)
    contenders = [plain(bench, count), plugged(bench, count), plugged(bench, 2 * count)]
    timings = bench.race("Check plugs in two profiles", contenders)
    written_out, plugs, twice = (timings[contender.name].seconds for contender in contenders)
    print(f"  Plugs take {plugs / written_out:.2f}x the time of plain actions (aim: at most 3)")
    print(f"  Twice as many take {twice / plugs:.2f}x the time (linear: at most 2)")


def project(bench, name):
    file = bench.write(f"{name}/seed.conf", 'dataObjects.seed { type = ParquetFileDataObject, path = "seed.parquet" }')
    pq.write_table(pa.table({"id": [1], "city": ["Bern"], "amount": [5]}), file.with_suffix(".parquet"))
    return Contender(name, [MILLPOND, "check"], file.parent)


def plain(bench, count):
    contender = project(bench, f"{count} plain actions")
    for n in range(count):
        text = STEP.replace("{{PLUGIN_INSTANCE_NAME}}", f"step_{n}").replace("{{output}}", f"lake/step_{n}")
        bench.write(f"{contender.name}/jobs/{n}/step.conf", text.replace("{{query}}", QUERY.format(n)))
    return contender


def plugged(bench, count):
    contender = project(bench, f"{count} plugs")
    bench.write(f"{contender.name}/.conf", "profiles: [{ name: test }, { name: production }]")
    bench.write(f"{contender.name}/.plugins/step/step.conf", STEP)
    for n in range(count):
        bench.write(
            f"{contender.name}/jobs/{n}/step_{n}.plug",
            f"""
            run: ".plugins/step"
            with {{
              test {{ output: "lake/test/step_{n}", query: "{QUERY.format(n)} limit 10" }}
              production {{ output: "lake/step_{n}", query: "{QUERY.format(n)}" }}
            }}
            """,
        )
    return contender
