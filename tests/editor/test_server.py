"""Talks to `millpond lsp` through pygls's client. One server takes all cases, as starting it is the costly part."""

import asyncio
import sys
from textwrap import dedent

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

FILES = {
    "lake.conf": dedent("""\
        table { type = DeltaLakeTableDataObject, path = "lake/~{id}", table.name = "~{id}" }
        dataObjects {
          raw-orders { type = CsvFileDataObject, path = src, schema = "id int, price decimal(6,2)" }
          orders = ${table} { metadata.description = "One row for each order" }
          totals = ${table}
        }
        actions.clean {
          type = CopyAction, inputId = raw-orders, outputId = orders
          transformers = [{ type = SQLDfTransformer, code = "select id, price from raw_orders" }]
        }
        actions.add-up {
          type = CustomDataFrameAction
          outputIds = [totals]
          transformers = [{ type = SQLDfsTransformer, files.totals = "sql/totals.sql" }]
        }
    """),
    "sql/totals.sql": "select sum(o.price) as total\nfrom orders o\n",
    "main.sqrl": "Numbers := SELECT 7 AS seven;\nMore := SELECT seven FROM Numbers;\n",
}


class Editor:
    def __init__(self, root):
        self.root = root
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("tests", "1")
        self.texts = {}
        self.version = 0
        self.published = {}
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.update({params.uri: params})
        )

    def wait(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, 60))

    async def start(self):
        await self.client.start_io(sys.executable, "-m", "millpond", "lsp")
        await self.client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=self.root.as_uri()))
        self.client.initialized(lsp.InitializedParams())

    async def stop(self):
        await self.client.shutdown_async(None)
        self.client.exit(None)
        await self.client.stop()

    def uri(self, name):
        return (self.root / name).as_uri()

    def edit(self, name, text):
        """Changes a file without saving it, and waits for the diagnostics."""
        self.wait(self._edit(name, text))

    async def _edit(self, name, text):
        self.version += 1
        uri = self.uri(name)
        if name in self.texts:
            document = lsp.VersionedTextDocumentIdentifier(self.version, uri)
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        else:
            opened = lsp.TextDocumentItem(uri, "", self.version, text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(opened))
        self.texts[name] = text
        while not all(self.uri(one) in self.published for one in self.texts) or (
            self.published[uri].version != self.version
        ):
            await asyncio.sleep(0.005)
        await self.client.text_document_hover_async(self.place(name, 0))  # Its reply follows the last diagnostic.

    def place(self, name, offset, method=lsp.TEXT_DOCUMENT_HOVER):
        lines = self.texts[name][:offset].split("\n")
        position = lsp.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        return lsp.METHOD_TO_TYPES[method][2](lsp.TextDocumentIdentifier(self.uri(name)), position)

    def ask(self, method, name, old, new):
        """Asks at the `|` in `new`, which takes the place of `old`."""
        assert old in FILES[name]
        text = FILES[name].replace(old, new, 1)
        self.edit(name, text.replace("|", ""))

        async def request():
            return await self.client.protocol.send_request_async(method, self.place(name, text.index("|"), method))

        return self.wait(request())

    def text_at(self, uri, span):
        name = uri.removeprefix(f"{self.root.as_uri()}/")
        line = self.texts[name].splitlines()[span.start.line].encode("utf-16-le")
        return name, span.start.line + 1, line[2 * span.start.character : 2 * span.end.character].decode("utf-16-le")

    def marked(self):
        return [
            (*self.text_at(uri, one.range), one.message)
            for uri, params in self.published.items()
            for one in params.diagnostics
        ]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    root = tmp_path_factory.mktemp("my project").resolve()
    for name, text in {**FILES, "src/a.csv": "id,price\n1,2.50\n"}.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    editor = Editor(root)
    editor.wait(editor.start())
    yield editor
    editor.wait(editor.stop())
    editor.loop.close()


@pytest.fixture
def editor(started):
    for name in {**FILES, **started.texts}:
        if started.texts.get(name) != FILES.get(name, ""):
            started.edit(name, FILES.get(name, ""))
    assert started.marked() == []
    return started


@pytest.mark.parametrize(
    ("name", "old", "new", "place", "words"),
    [
        ("lake.conf", "inputId", "inputIdd", ("lake.conf", 8, "inputIdd"), "did you mean 'inputId'?"),
        ("lake.conf", "= raw-orders", "= raw-order", ("lake.conf", 8, "raw-order"), "unknown data object"),
        ("lake.conf", "id, price from", "'😀', prize-1 price from", ("lake.conf", 9, "prize"), "unknown column"),
        ("lake.conf", "id, price from", "id from", ("sql/totals.sql", 1, "price"), "price"),
        ("lake.conf", "totals = ${table}", "totals = ${tabel}", ("lake.conf", 5, "${tabel}"), "tabel"),
        ("sql/totals.sql", "\nfrom orders", "\r\nfrom order_s", ("sql/totals.sql", 2, "order_s"), "'orders'?"),
        ("main.sqrl", "SELECT seven", "SELECT sevn", ("main.sqrl", 2, "sevn"), "did you mean 'seven'?"),
        ("new.conf", "", "global.enviroment {}", ("new.conf", 1, "enviroment"), "unknown key"),
    ],
)
def test_an_unsaved_mistake_is_marked_over_its_range(editor, name, old, new, place, words):
    editor.edit(name, FILES.get(name, "").replace(old, new, 1))
    *found, message = editor.marked()[0]
    assert tuple(found) == place
    assert words in message


@pytest.mark.parametrize(
    ("name", "old", "new", "offered", "left_out"),
    [
        ("lake.conf", "  outputIds", "  |\n  outputIds", "recursiveInputIds", "inputId"),
        ("lake.conf", "totals = ${table}", "totals = ${table} { table.prim|", "primaryKey", "path"),
        ("lake.conf", "table.name", "sav|", "saveMode", "inputId"),
        ("lake.conf", "type = CopyAction", "type = |", "HistorizeAction", "CsvFileDataObject"),
        ("lake.conf", "[{ type = SQLDfT", "[{}, { type = S|QLDfT", "FilterTransformer", "SQLDfsTransformer"),
        ("lake.conf", "[totals]", "[totals, r|]", "raw-orders", "raw_orders"),
        ("lake.conf", "path = src", "path = src, saveMode = |", "Append", "orders"),
        ("lake.conf", "path = src", "path = src, partitions = [|]", "price", "total"),
        ("lake.conf", "id, price from raw_orders", "| from %{inputViewName}", "price", "total"),
        ("sql/totals.sql", "o.price) as total\nfrom", "o.|) as total\nfrom totals t,", "price", "total"),
        ("sql/totals.sql", "from orders", "from |", "raw_orders", "price"),
        ("main.sqrl", "SELECT seven", "SELECT |", "seven", "price"),
    ],
)
def test_completion(editor, name, old, new, offered, left_out):
    labels = [item.label for item in editor.ask(lsp.TEXT_DOCUMENT_COMPLETION, name, old, new)]
    assert offered in labels
    assert left_out not in labels


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("lake.conf", "outputIds", "output-|ids", "The data objects to write."),
        ("lake.conf", "CopyAction", "Copy|Action", "Reads one data object"),
        ("lake.conf", "= raw-orders", "= raw-or|ders", "- `id` int\n- `price` decimal(6,2)"),
        ("sql/totals.sql", "orders", "ORD|ERS", "One row for each order"),
        ("sql/totals.sql", "price", "pri|ce", "`price` decimal(6,2), in `orders`"),
    ],
)
def test_hover(editor, name, old, new, words):
    assert words in editor.ask(lsp.TEXT_DOCUMENT_HOVER, name, old, new).contents.value


@pytest.mark.parametrize(
    ("name", "old", "new", "place"),
    [
        ("lake.conf", "[totals]", "[to|tals]", ("lake.conf", 5, "totals")),
        ("lake.conf", "from raw_orders", "from raw_|orders", ("lake.conf", 3, "raw-orders")),
        ("lake.conf", "sql/totals", "sql/to|tals", ("sql/totals.sql", 1, "")),
        ("lake.conf", "${table}", "${ta|ble}", ("lake.conf", 1, "table")),
        ("sql/totals.sql", "orders", "|orders", ("lake.conf", 4, "orders")),
        ("main.sqrl", "FROM Numbers", "FROM Numbers|", ("main.sqrl", 1, "Numbers")),
    ],
)
def test_go_to_definition(editor, name, old, new, place):
    found = editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, name, old, new)
    assert editor.text_at(found.uri, found.range) == place
