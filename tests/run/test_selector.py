import pytest

ACTIONS = {"a": ("src", "x", "load"), "b": ("x", "y", "Clean"), "c": ("y", "z", "clean"), "d": ("x", "w", "null")}


@pytest.fixture
def chain(lake):
    lake.deliver({"id": [1]})
    lines = ["dataObjects.src { type = ParquetFileDataObject, path = src }"]
    for id_, (source, target, feed) in ACTIONS.items():
        lake.deliver({"id": [1]}, folder=target)
        settings = f"path = {target}, replaceOtherFiles = true, metadata.layer = l{target}"
        lines.append(f"dataObjects.{target} {{ type = ParquetFileDataObject, {settings} }}")
        metadata = f"metadata {{ feed = {feed}, name = Step {id_} }}"
        lines.append(f"actions.{id_} {{ type = CopyAction, inputId = {source}, outputId = {target}, {metadata} }}")
    lake.configure("\n".join(lines))
    return lake


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (None, "abcd"),
        ("CLEAN", "bc"),
        (".*", "abc"),
        ("feeds:load,|ids:d", "ad"),
        (r"ids:\D{1,2},&clean,-names:step c", "b"),
        ("layers:l[x,w]", "ad"),
        ("startFromActionIds:a", "abcd"),
        ("startfromactionids:b,-ids:c", "b"),
        ("endWithActionIds:c", "abc"),
        ("startFromDataObjectIds:x", "bcd"),
        ("endWithDataObjectIds:w", "ad"),
    ],
)
def test_selection(chain, selector, expected):
    assert "".join(sorted(chain.run(feed=selector).actions)) == expected


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("a", "select it with ids:a"),
        ("loa", "did you mean 'load'?"),
        ("id:a", "did you mean 'ids'?"),
        ("*", "no regular expression"),
    ],
)
def test_bad_selector(chain, selector, message):
    result = chain.cli("run", "-f", selector)
    assert result.status == 2
    assert message in result.err


def test_a_failure_cancels_only_what_depends_on_it(chain):
    query = "select id div 0 as id from x"
    result = chain.cli("run", "-o", f'actions.b.transformers=[{{ type = SQLDfTransformer, code = "{query}" }}]')
    assert result.status == 1
    states = dict(line.split()[:2] for line in result.out.splitlines()[:4])
    assert states == {"a": "succeeded", "b": "failed", "c": "cancelled", "d": "succeeded"}
