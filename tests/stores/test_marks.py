"""Marks keep their provenance, and those that release 0.1.0 stored still open."""

import json

import pytest

from millpond import MillpondError
from millpond.stores.tracking import marks
from millpond.stores.tracking.marks import Mark

MARK = Mark("load", "r1", {"offset": 2})
WITH_PROVENANCE = MARK._replace(provenance={"inputs": {}})
FIELDS = '"action": "load", "run": "r1", "cursor": {"offset": 2}'


def test_one_mark_as_delta_iceberg_and_kafka_store_it():
    stored = f'{{"version": 1, {FIELDS}}}'
    assert marks.decode_mark(stored, "'t'") == marks.decode_mark(stored.encode(), "'t'") == MARK
    assert marks.decode_mark(marks.encode_mark(WITH_PROVENANCE), "'t'") == WITH_PROVENANCE


def test_all_marks_as_a_database_stores_them():
    stored = f'{{"version": 1, "marks": [{{{FIELDS}}}]}}'
    assert marks.decode_marks(stored, "'t'") == {"load": MARK}
    assert marks.decode_marks(marks.encode_marks({"load": WITH_PROVENANCE}), "'t'") == {"load": WITH_PROVENANCE}


def test_all_marks_as_a_manifest_stores_them():
    stored = '{"load": ["r1", {"offset": 2}]}'
    assert marks.extract_marks(json.loads(stored)) == {"load": MARK}
    assert marks.extract_marks(marks.embed_marks({"load": WITH_PROVENANCE})) == {"load": WITH_PROVENANCE}


@pytest.mark.parametrize("decode", [marks.decode_mark, marks.decode_marks])
def test_a_newer_version_is_refused_with_its_place(decode):
    with pytest.raises(MillpondError, match=r"'orders'.*newer"):
        decode('{"version": 99}', "'orders'")
