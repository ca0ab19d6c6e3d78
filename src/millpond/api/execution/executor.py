"""Answers GraphQL operations, whichever way they have come."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeAlias, TypeGuard

import graphql as g

from millpond.api.execution.documents import InvalidRequestError, parse_document, validate_document
from millpond.api.execution.inputs import Claims
from millpond.api.execution.mutations import Intake, Record, RefusedRowsError
from millpond.api.execution.resolving import Event, Info, Level, Resolver, call_of, events_of
from millpond.api.live.database import Database, Reader
from millpond.api.live.subscriptions import Delivery, Subscriber
from millpond.api.schema.building import build_schema, find
from millpond.api.schema.service import LimitExceeded, RequestError, Service
from millpond.diagnostics import MillpondError

Response = dict[str, Any]
Execution: TypeAlias = "g.Executor[Any] | list[g.GraphQLError]"
"""An operation that is ready to run, or what is wrong with its variables."""
_MAX_ERRORS = 100
_CACHED_LENGTH = 10_000


@dataclass(frozen=True)
class Request:
    """One GraphQL operation, with its variables and the caller's claims."""

    document: g.DocumentNode
    operation: g.OperationDefinitionNode
    variables: dict[str, Any] = field(default_factory=dict)
    claims: Claims = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return str(self.operation.operation.value)

    @property
    def is_single_mutation(self) -> bool:
        """Whether it is a mutation of just one field, which no directive can skip."""
        first, *others = self.operation.selection_set.selections
        return self.kind == "mutation" and isinstance(first, g.FieldNode) and not (others or first.directives)


class Failed(dict[str, Any]):
    """A response with an error that is not the caller's mistake."""


class _Outcomes:
    """Hands the outcomes of mutations to an event loop, which is woken once for all that a commit has stored."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._done: deque[asyncio.Future[None]] = deque()
        self._is_woken = False

    def waiter(self, outcome: Future[list[Record]]) -> asyncio.Future[None]:
        waiter = self._loop.create_future()
        outcome.add_done_callback(lambda _: self._note(waiter))
        return waiter

    def _note(self, waiter: asyncio.Future[None]) -> None:
        self._done.append(waiter)
        if not self._is_woken:
            self._is_woken = True
            with suppress(RuntimeError):  # The server has stopped.
                self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._is_woken = False
        while self._done:
            if not (waiter := self._done.popleft()).cancelled():
                waiter.set_result(None)


def refusal(error: InvalidRequestError) -> Response:
    return {"errors": [one.formatted for one in error.errors]}


class Executor:
    """Answers queries, mutations and subscriptions."""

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
        """Executes a mutation of one field, and holds no thread while its events wait for the next commit."""
        with self._database.reading() as reader:
            outcome: Future[list[Record]] = Future()
            resolver = Resolver(self._service, reader, lambda *_: outcome.result(), request.claims)
            execution = self._execution(request, resolver)
            if not isinstance(execution, list):
                try:
                    outcome = self._submit(execution, request.claims)
                except Exception as error:  # The execution reports it, at its field.
                    outcome.set_exception(error)
                else:
                    await self._outcomes.waiter(outcome)
            return self._response(execution, resolver)

    @cached_property
    def _outcomes(self) -> _Outcomes:
        return _Outcomes()

    def _submit(self, execution: g.Executor[Any], claims: Claims) -> Future[list[Record]]:
        [node] = execution.operation.selection_set.selections
        assert isinstance(node, g.FieldNode)
        name = node.name.value
        mutation = find(self._service.mutations, name)
        if not (mutation and self.schema.mutation_type):
            raise RequestError(f"there is no mutation '{name}'")
        arguments = g.get_argument_values(self.schema.mutation_type.fields[name], node, execution.variable_values)
        return self._intake.submit(mutation, events_of(arguments), claims)

    def resolved(self, request: Request) -> tuple[Response, Resolver]:
        with self._database.reading(self._seconds) as reader:
            resolver = self._resolver(reader, request)
            return self._execute(request, resolver), resolver

    def subscriber(self, request: Request, deliver: Callable[[Delivery], None]) -> Subscriber:
        asked: list[tuple[str, dict[str, Any]]] = []

        def note(parent: Any, info: Info, /, **arguments: Any) -> None:
            asked.append((info.field_name, arguments))

        result = _result(self._execution(request, note))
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
        return self._response(self._execution(request, resolver, root), resolver)

    def _response(self, execution: Execution, resolver: Resolver) -> Response:
        try:
            result = _result(execution)
        except (LimitExceeded, RecursionError) as error:
            result = g.ExecutionResult(None, [g.GraphQLError(str(error))])
        if not result.errors:
            return {"data": result.data}
        errors = [self._shown(error) for error in result.errors[:_MAX_ERRORS]]
        if result.data is None and resolver.stored:  # Or the caller would send those again.
            errors[0]["extensions"] = {"stored": resolver.stored}
        kind = dict if all(map(_is_mistake_of_caller, result.errors)) else Failed
        return kind(errors=errors, data=result.data)

    def _execution(self, request: Request, resolver: Callable[..., Any], root: Event | None = None) -> Execution:
        name = request.operation.name.value if request.operation.name else None
        try:
            return g.Executor.build(
                self.schema,
                request.document,
                root,
                raw_variable_values=request.variables,
                operation_name=name,
                field_resolver=resolver,
                is_awaitable=_never,
                is_async_iterable=_never,
            )
        except RecursionError as error:
            return [g.GraphQLError(str(error))]

    def _shown(self, error: g.GraphQLError) -> Any:
        cause = error.original_error
        if cause is None or isinstance(cause, RequestError | g.GraphQLError) or _is_about_null(cause):
            return error.formatted
        if isinstance(cause, MillpondError) and not self._mask_errors:
            return {**error.formatted, "message": cause.diagnostics[0].message}
        logging.getLogger(__name__).error("%s", cause, exc_info=None if isinstance(cause, MillpondError) else cause)
        return {**error.formatted, "message": "this field has failed; the server's log says why"}


def _result(execution: Execution) -> g.ExecutionResult:
    result = g.ExecutionResult(None, execution) if isinstance(execution, list) else execution.execute_operation()
    assert isinstance(result, g.ExecutionResult)
    return result


def _never(value: Any) -> TypeGuard[Any]:
    return False


def _is_mistake_of_caller(error: g.GraphQLError) -> bool:
    """So is a mutation whose rows would make a table fail."""
    return error.original_error is None or isinstance(
        error.original_error, RequestError | g.GraphQLError | RefusedRowsError
    )


def _is_about_null(error: Exception) -> bool:
    return isinstance(error, TypeError) and str(error).startswith("Cannot return null")
