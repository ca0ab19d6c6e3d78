"""The whole of `millpond test` for a script with two sources, a temporal join, a window, a mutation and five tests."""

import json

from harness import MILLPOND, Contender, run

SCRIPT = """
CREATE TABLE _Changes (WATERMARK FOR changed AS changed) LIKE `readers.jsonl`;
CREATE TABLE Loans (WATERMARK FOR lent AS lent) LIKE `loans.jsonl`;
CREATE TABLE Payment (reader BIGINT NOT NULL, cents INT NOT NULL, paid TIMESTAMP_LTZ(3) METADATA FROM 'timestamp');

/*+query_by_all(id) */
Readers := DISTINCT _Changes ON id ORDER BY changed DESC;
Readers.loans := SELECT * FROM Loans l WHERE l.reader = this.id ORDER BY l.id;
Lent := SELECT l.id, l.lent, l.fine, r.branch
  FROM Loans l JOIN Readers FOR SYSTEM_TIME AS OF l.lent r ON l.reader = r.id;
Daily := SELECT branch, window_start, COUNT(*) AS loans, SUM(fine) AS fines
  FROM TABLE(TUMBLE(TABLE Lent, DESCRIPTOR(lent), INTERVAL '1' DAY)) GROUP BY branch, window_start, window_end;
Paid := SELECT reader, SUM(cents) AS cents FROM Payment GROUP BY reader;

/*+test */
DailyTest := SELECT * FROM Daily ORDER BY window_start, branch;
/*+test */
BranchTest := SELECT branch, COUNT(*) AS readers FROM Readers GROUP BY branch ORDER BY branch;
/*+test */
PaidTest := SELECT * FROM Paid ORDER BY reader;
"""


def measure(bench):
    readers = [
        {"id": n, "branch": f"branch {(n + day) % 5}", "changed": f"2024-01-{day:02}T00:00:00Z"}
        for day in (1, 15)
        for n in range(100)
    ]
    loans = [
        {"id": n, "reader": n % 100, "fine": n % 7 / 2, "lent": f"2024-01-{1 + n % 28:02}T12:00:00Z"}
        for n in range(bench.sized(5000))
    ]
    for name, rows in (("readers", readers), ("loans", loans)):
        bench.write(f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    bench.write("library.sqrl", SCRIPT)
    bench.write("tests/pay.graphql", "mutation { Payment(event: {reader: 1, cents: 250}) { cents } }")
    bench.write("tests/reader.graphql", "{ Readers(id: 0) { branch loans { id fine } } }")
    run([MILLPOND, "test", "--update"], bench.folder)
    bench.race("Test a script (aim: under 2 s)", [Contender("millpond test", [MILLPOND, "test"], bench.folder)])
