"""Python functions in scripts."""

from decimal import Decimal

import pytest

import millpond

LIBRARY = """
from decimal import Decimal
def _helper(text): return text.split()
def words(text: str | None, most=9) -> list[str] | None: return text and _helper(text)[:most]
def price() -> "DECIMAL(5, 2)": return Decimal("1.50")
"""
TWICE = "class Twice:\n    def eval(self, a) -> int: return {} * a\n"


def test_functions_are_imported_and_an_edit_rebuilds_their_tables(scripts):
    scripts.write(LIBRARY, "texts.py")
    scripts.write("public class Twice {}", "lib/Twice.java")
    scripts.write(TWICE.format(2), "lib/Twice.py")
    scripts.run("""
        IMPORT lib.Twice;
        IMPORT texts.*;
        IMPORT texts.words AS cut;
        CREATE TEMPORARY FUNCTION doubled AS 'lib.Twice.Twice' LANGUAGE JAVA USING JAR 'x.jar';
        T := SELECT twice(n) + 1 AS a, words(s)[2] AS b, cut(s, 1) AS c, price() AS d
          FROM (VALUES (2, 'x y'), (3, NULL)) AS v(n, s);
        F(n INT) := SELECT doubled(:n) AS m;
    """)
    assert scripts.rows("T") == [(5, "y", ["x"], Decimal("1.50")), (7, None, None, Decimal("1.50"))]
    assert scripts.rows("F", 4) == [(8,)]
    scripts.write(TWICE.format(20), "lib/Twice.py")
    assert [row[0] for row in scripts.run().rows("T")] == [41, 61]


def test_mistakes_name_their_cause(scripts):
    scripts.write("public class Twice {}", "lib/Twice.java")
    scripts.write("def bare(a): return a\ndef one(a) -> int: return 1 // a\n", "own.py")
    assert scripts.mistakes("""
        IMPORT lib.Twice;
        IMPORT own.bare;
        IMPORT own.one;
        A := SELECT Twice(1) AS a, bare(1) AS b;
        B := SELECT one(1, 2) AS a;
    """) == [
        "main.sqrl:1:8: lib/Twice.java is Java, which cannot run here",
        "main.sqrl:5:13: the Python function one does not take 2 arguments",
        "own.py:1:1: the type that bare returns is not known",
    ]
    with pytest.raises(millpond.MillpondError, match="one failed: ZeroDivisionError"):
        scripts.run("IMPORT own.one;\nA := SELECT one(0) AS a;")
