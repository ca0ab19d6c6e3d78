"""The GraphQL files of a script's tests, sent in DataSQRL's order: subscriptions, mutations, queries."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from operator import getitem
from pathlib import Path
from typing import Any

import graphql as g

from millpond import hocon
from millpond.api.execution.documents import InvalidRequestError, parse_document, validate_document
from millpond.api.execution.executor import Executor, Request, refusal
from millpond.api.execution.resolving import ResultRow
from millpond.api.execution.values import json_text
from millpond.api.live.subscriptions import Delivery
from millpond.api.schema.building import origin_in
from millpond.api.schema.service import Service
from millpond.api.transport.auth import UnauthorizedError, Verifier
from millpond.api.transport.package_auth import tokens_of
from millpond.diagnostics import Diagnostic, MillpondError, ProjectError, RunError, Source
from millpond.render import Tree
from millpond.sqrl.compiled import Script
from millpond.sqrl.script import Function
from millpond.testing.cases import Rows
from millpond.testing.script_run import ScriptRun

_KINDS = ("subscription", "mutation", "query")
_REFUSED = {"error": "JWT auth failed"}


class OperationFile:
    def __init__(self, tree: Tree, path: Path, headers: dict[str, Any]) -> None:
        name = os.path.relpath(path, tree.root)
        self.name = path.stem
        self.source = tree.source(name) or Source(name, "")
        self.origin = self.source.origin(0)
        try:
            self.document = parse_document(self.source.text)
        except InvalidRequestError as error:
            raise self.mistake(error) from None
        operations = [node for node in self.document.definitions if isinstance(node, g.OperationDefinitionNode)]
        if len(operations) != 1:
            hint = "one operation can have several fields, with aliases"
            raise ProjectError(f"a test has one operation, and this file has {len(operations)}", self.origin, hint)
        self.operation = operations[0]
        self.kind = operations[0].operation.value
        if (own := path.with_suffix(".properties")).is_file():
            headers = {**headers, **hocon.to_python(hocon.resolve([tree.document(own)], env={}))}
        self.authorization = {key.lower(): value for key, value in headers.items()}.get("authorization")

    def mistake(self, error: InvalidRequestError) -> ProjectError:
        return ProjectError(Diagnostic(one.message, origin_in(self.source, one)) for one in error.errors)


class OperationTests:
    def __init__(self, script: Script, service: Service, paths: Sequence[Path]) -> None:
        assert script.files
        self._script = script
        self._service = service
        headers = script.package.get("test-runner", "headers", default={})
        files = [OperationFile(script.files.tree, path, headers) for path in paths]
        self.files = sorted(files, key=lambda file: _KINDS.index(file.kind))
        self._responses: dict[str, Any] = {}

    def start(self, run: ScriptRun) -> None:
        self._run = run
        self._executor = Executor(self._service, run.database, run.intake)
        self._verifier = Verifier(tokens) if (tokens := tokens_of(self._script.package)) else None
        for file in (file for file in self.files if file.kind != "query"):
            self._responses[file.name] = self._send(file)

    def response(self, name: str) -> Any:
        file = next(file for file in self.files if file.name == name)
        response = self._responses[name] if name in self._responses else self._send(file)
        if isinstance(response, MillpondError):
            raise response
        if not isinstance(response, list):
            return response
        if reasons := [message for message in response if isinstance(message, str)]:
            raise RunError(reasons[0], file.origin)
        return Rows(sorted(response, key=json_text), [0] * len(response))

    def _send(self, file: OperationFile) -> Any:
        """A mistake in the file is no response to record."""
        try:
            validate_document(self._executor.schema, file.document)
            claims = self._verifier.claims(file.authorization) if self._verifier else {}
        except InvalidRequestError as error:
            return file.mistake(error)
        except UnauthorizedError:
            return _REFUSED
        request = Request(file.document, file.operation, {}, claims)
        if file.kind == "subscription":
            return self._subscribe(request)
        response, resolver = self._executor.resolved(request)
        for path, function, rows in resolver.lists if "errors" not in response else ():
            *steps, name = path.as_list()
            parent = reduce(getitem, steps, response["data"])
            parent[name] = Rows(parent[name], _ranks(function, rows))
        return response

    def _subscribe(self, request: Request) -> Any:
        messages: list[Any] = []

        def deliver(rows: Delivery) -> None:
            messages.extend([rows] if isinstance(rows, str) else self._executor.events(request, subscriber, rows))

        try:
            subscriber = self._executor.subscriber(request, deliver)
        except InvalidRequestError as error:
            return refusal(error)
        self._run.publisher.add(subscriber)
        return messages


def _ranks(function: Function, rows: Sequence[ResultRow]) -> list[int]:
    """Rows that tie in the written order have one rank."""
    places = {column.name: index for index, column in enumerate(function.columns, 1)}
    keys = [places.get(key.column, 0) for key in function.order[: function.written]]
    if not all(keys):
        return list(range(len(rows)))
    groups = groupby(rows, lambda row: [row.values[index] for index in keys])
    return [rank for rank, (_, group) in enumerate(groups) for _ in group]
