"""A JSON API on loopback, and a project that loads it."""

import json
from urllib.parse import parse_qsl, urlsplit

INCREMENTAL = "executionMode.type = DataObjectStateIncrementalMode"


class Routes(dict):
    """Answers by path alone, from a function of the query's parameters."""

    def get(self, path, default):
        address = urlsplit(path)
        if address.path not in self:
            return default
        answer = self[address.path](dict(parse_qsl(address.query)))
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        return status, headers, body if isinstance(body, str) else json.dumps(body, indent=1)


def serve(web, answer, **others):
    web.answers = Routes({"/items": answer, **{f"/{name}": one for name, one in others.items()}})


def declare(lake, web, settings="", action="", source=None):
    source = source or f'type = RestApiDataObject, url = "{web.url}/items?size=9"'
    lake.configure(f"""
        dataObjects.api {{ {source}, retryWaitMs = 1
          {settings}
        }}
        dataObjects.out {{ type = DeltaLakeTableDataObject, path = out, table.name = out }}
        dataObjects.out.saveMode = {"Append" if action else "Overwrite"}
        actions.load {{ type = CopyAction, inputId = api, outputId = out, {action} }}
    """)


def ids(lake):
    return [id_ for (id_,) in lake.delta(columns=["id"])]


def at(query):
    return int(query.get("at", 0))


def since(records, *, with_ties):
    def answer(query):
        if "since" not in query:
            return records
        start = type(records[0]["v"])(query["since"])
        return [one for one in records if one["v"] > start or (with_ties and one["v"] == start)]

    return answer
