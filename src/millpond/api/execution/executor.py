"""Answers GraphQL operations, whichever way they have come."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn

import graphql as g

from millpond.api.execution.documents import InvalidRequestError, parse_document, validate_document
from millpond.api.execution.inputs import Claims
from millpond.api.execution.mutations import Intake, Record
from millpond.api.execution.resolving import Event, Info, Level, Resolver, call_of
from millpond.api.live.database import Database, Reader
from millpond.api.live.subscriptions import Delivery, Subscriber
from millpond.api.schema.building import build_schema, find
from millpond.api.schema.service import LimitExceeded, RequestError, Service
from millpond.diagnostics import MillpondError
from millpond.sqrl.script import Mutation

Response = dict[str, Any]
_MAX_ERRORS = 100
_CACHED_LENGTH = 10_000


@dataclass(frozen=True)
class Request:
    document: g.DocumentNode
    operation: g.OperationDefinitionNode
    variables: dict[str, Any] = field(default_factory=dict)
    claims: Claims = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return str(self.operation.operation.value)

    @property
    def is_single_mutation(self) -> bool:
        """Whether it is a mutation of just one field."""
        first, *others = self.operation.selection_set.selections
        return self.kind == "mutation" and isinstance(first, g.FieldNode) and not others


class _Submitted(BaseException):
    """Ends an execution whose events are on their way. GraphQL would take an `Exception` for the field's."""

    def __init__(self, outcome: Future[list[Record]]) -> None:
        self.outcome = outcome


def refusal(error: InvalidRequestError) -> Response:
    return {"errors": [one.formatted for one in error.errors]}


class Executor:
    def __init__(
        self,
        service: Service,
        database: Database,
        intake: Intake,
        *,
        seconds: float | None = None,
        mask_errors: bool = False,
    ) -> None:
        """A failed query may quote rows that are not the caller's. If `mask_errors`, only the log has its message."""
        self.schema = build_schema(service)
        self._service = service
        self._database = database
        self._intake = intake
        self._seconds = seconds
        self._mask_errors = mask_errors
        self._cached = lru_cache(maxsize=500)(self._document)

    def _document(self, text: str) -> g.DocumentNode:
        validate_document(self.schema, document := parse_document(text))
        return document

    def request(self, payload: Any, claims: Claims) -> Request:
        """From the JSON of GraphQL over HTTP."""
        if not isinstance(payload, Mapping) or not isinstance(text := payload.get("query"), str):
            raise InvalidRequestError("send one JSON object, with the operation as its 'query'")
        variables = payload.get("variables") or {}
        name = payload.get("operationName") or None
        if not isinstance(variables, dict) or not isinstance(name, str | None):
            raise InvalidRequestError("'variables' must be an object, and 'operationName' text")
        document = self._cached(text) if len(text) <= _CACHED_LENGTH else self._document(text)
        if not (operation := g.get_operation_ast(document, name)):
            raise InvalidRequestError("'operationName' must name one of the request's operations")
        return Request(document, operation, variables, claims)

    def execute(self, request: Request) -> Response:
        return self.resolved(request)[0]

    async def mutate(self, request: Request) -> Response:
        """Executes a mutation of one field, and holds no thread while its events wait for the next commit.

        The operation runs twice: up to the point where it submits the events, and then with their outcome.
        """

        def submit(mutation: Mutation, events: Sequence[Mapping[str, Any]], claims: Claims) -> NoReturn:
            raise _Submitted(self._intake.submit(mutation, events, claims))

        with self._database.reading() as reader:
            try:
                return self._execute(request, Resolver(self._service, reader, submit, request.claims))
            except _Submitted as submitted:
                outcome = submitted.outcome
            with suppress(Exception):  # The second execution reports it.
                await asyncio.wrap_future(outcome)
            return self._execute(request, Resolver(self._service, reader, lambda *_: outcome.result(), request.claims))

    def resolved(self, request: Request) -> tuple[Response, Resolver]:
        with self._database.reading(self._seconds) as reader:
            resolver = self._resolver(reader, request)
            return self._execute(request, resolver), resolver

    def subscriber(self, request: Request, deliver: Callable[[Delivery], None]) -> Subscriber:
        asked: list[tuple[str, dict[str, Any]]] = []

        def note(parent: Any, info: Info, /, **arguments: Any) -> None:
            asked.append((info.field_name, arguments))

        result = self._run(request, note)
        if not asked or not (function := find(self._service.subscriptions, asked[0][0])):
            raise InvalidRequestError(*(result.errors or [g.GraphQLError("the subscription selects no field")]))
        try:
            return Subscriber(function, call_of(function, asked[0][1], request.claims), deliver)
        except RequestError as error:
            raise InvalidRequestError(str(error)) from None

    def events(self, request: Request, subscriber: Subscriber, rows: Sequence[Sequence[Any]]) -> list[Response]:
        level = Level(subscriber.function.columns, self._service.relationships(subscriber.function))
        events = [Event(level.add(values)) for values in rows]
        with self._database.reading(self._seconds) as reader:
            resolver = self._resolver(reader, request)
            return [self._execute(request, resolver, event) for event in events]

    def _resolver(self, reader: Reader, request: Request) -> Resolver:
        return Resolver(self._service, reader, self._intake.append, request.claims)

    def _execute(self, request: Request, resolver: Resolver, root: Event | None = None) -> Response:
        try:
            result = self._run(request, resolver, root)
            errors = [self._shown(error) for error in (result.errors or [])[:_MAX_ERRORS]]
            data = result.data
        except (LimitExceeded, RecursionError) as error:
            errors = [{"message": str(error)}]
            data = None
        if data is None and resolver.stored:  # Or the caller would send those again.
            errors[0]["extensions"] = {"stored": resolver.stored}
        return {"errors": errors, "data": data} if errors else {"data": data}

    def _run(self, request: Request, resolver: Callable[..., Any], root: Event | None = None) -> g.ExecutionResult:
        name = request.operation.name.value if request.operation.name else None
        return g.execute_sync(self.schema, request.document, root, None, request.variables, name, resolver)

    def _shown(self, error: g.GraphQLError) -> Any:
        cause = error.original_error
        if cause is None or isinstance(cause, RequestError | g.GraphQLError) or _is_about_null(cause):
            return error.formatted
        if isinstance(cause, MillpondError) and not self._mask_errors:
            return {**error.formatted, "message": cause.diagnostics[0].message}
        logging.getLogger(__name__).error("%s", cause, exc_info=None if isinstance(cause, MillpondError) else cause)
        return {**error.formatted, "message": "this field has failed; the server's log says why"}


def _is_about_null(error: Exception) -> bool:
    return isinstance(error, TypeError) and str(error).startswith("Cannot return null")
