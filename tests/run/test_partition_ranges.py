"""Ranges among partition values."""

import pytest

import millpond


def project_with(folder, values, type_="string"):
    for value in values:
        (folder / f"in/day={value}").mkdir(parents=True)
        (folder / f"in/day={value}/a.csv").write_text("n\n1\n")
    (folder / "p.conf").write_text(f"""
    dataObjects.src {{ type = CsvFileDataObject, path = in, partitions = [day], schema = "n int, day {type_}" }}
    dataObjects.out {{ type = DeltaLakeTableDataObject, path = out, table.name = out, partitions = [day] }}
    actions.load {{ type = CopyAction, inputId = src, outputId = out }}
    """)
    return millpond.load(folder)


@pytest.mark.parametrize(
    ("type_", "present", "asked", "loaded"),
    [
        ("date", "2024-04-30 2024-05-01 2024-05-31 2024-06-01", "2024-05-01..2024-05-31", "2024-05-01 2024-05-31"),
        ("int", "1 9 10 100", "2..10", "10 9"),
        ("string", "w1 w9 w10 w100", "w2..w10", "w10 w9"),
        ("string", "a a..b b", r"a\.\.b", "a..b"),
    ],
)
def test_a_range_loads_the_partitions_within_it(tmp_path, type_, present, asked, loaded):
    project = project_with(tmp_path, present.split(), type_)
    project.run(partition_values=[{"day": asked}])
    assert sorted(map(str, project.sql("select day from out")["day"].to_pylist())) == loaded.split()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"day": "10..9"}, "ends before it starts"),
        ({"day": "3..8"}, "no partition of 'src' lies within day=3..8"),
        ({"day": "3.."}, "not a range with two ends"),
        ({"day": "x..9"}, "'x' is not a value of the partition column 'day', which is int"),
        ({"dai": "1..9"}, "no input is partitioned by dai"),
    ],
)
def test_a_wrong_range_is_refused(tmp_path, asked, message):
    with pytest.raises(millpond.MillpondError, match=message):
        project_with(tmp_path, [1, 9], "int").run(partition_values=[asked])
    assert not (tmp_path / "out").exists()
