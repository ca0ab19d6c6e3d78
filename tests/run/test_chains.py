"""An action reads what is stored, also when the run has only just written it."""

import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from millpond.run.results import Observer

CHAIN = """
    dataObjects {
      src { type = ParquetFileDataObject, path = src }
      middle { type = DeltaLakeTableDataObject, path = middle, table.name = middle }
      out { type = DeltaLakeTableDataObject, path = out, table.name = out }
    }
    actions.first { type = CopyAction, inputId = src, outputId = middle }
    actions.second { type = CopyAction, inputId = middle, outputId = out }
"""


@pytest.mark.parametrize(("is_remade", "expected"), [(False, [(1,), (2,)]), (True, [(2,)])])
def test_another_tools_write_between_two_actions_is_read(lake, is_remade, expected):
    class Meddler(Observer):
        def ended(self, result):
            if result.id == "first":
                if is_remade:
                    shutil.rmtree(lake.root / "middle")
                write_deltalake(lake.root / "middle", pa.table({"id": [2]}), mode="append")

    lake.configure(CHAIN)
    lake.deliver({"id": [1]})
    lake.run(observer=Meddler())
    assert lake.delta() == expected
