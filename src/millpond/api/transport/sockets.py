"""GraphQL over WebSocket, by the protocol `graphql-transport-ws` or by its forerunner, `graphql-ws`."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

from millpond.api.execution.documents import InvalidRequestError
from millpond.api.execution.executor import Request, refusal
from millpond.api.execution.inputs import Claims
from millpond.api.live.backend import Backend
from millpond.api.live.subscriptions import Delivery
from millpond.api.schema.service import MAX_ROWS
from millpond.api.transport.auth import UnauthorizedError
from millpond.api.transport.http import encoded, execute, parse_json
from millpond.api.transport.jwks import KeysUnavailableError

MAX_OPERATIONS = 100
INIT_SECONDS = 10
_CURRENT = "graphql-transport-ws"
_EARLIER = "graphql-ws"
_EVENTS_AT_ONCE = 100


class _Closing(Exception):
    """With a code of the protocol, and a reason."""


async def converse(backend: Backend, socket: WebSocket) -> None:
    protocol = next((name for name in (_CURRENT, _EARLIER) if name in socket.scope["subprotocols"]), None)
    await socket.accept(protocol)
    connection = _Connection(backend, socket, protocol == _EARLIER)
    with suppress(WebSocketDisconnect):
        try:
            if not protocol:
                raise _Closing(4406, f"use the subprotocol {_CURRENT}")
            await connection.run()
        except _Closing as closing:
            await socket.close(closing.args[0], closing.args[1].encode("ascii", "replace").decode()[:120])


class _Connection:
    def __init__(self, backend: Backend, socket: WebSocket, is_earlier: bool) -> None:
        self._backend = backend
        self._socket = socket
        self._is_earlier = is_earlier
        self._operations: dict[str, asyncio.Task[None]] = {}
        self._claims: Claims = {}

    async def run(self) -> None:
        try:
            await asyncio.wait_for(self._greet(), INIT_SECONDS)
        except TimeoutError:
            raise _Closing(4408, "connection_init did not come in time") from None
        expiry = self._backend.verifier and self._backend.verifier.expiry(self._claims)
        try:
            async with asyncio.timeout(expiry - time.time() if expiry else None):
                while True:
                    await self._handle(await self._receive())
        except TimeoutError:
            raise _Closing(4403, "the token has expired") from None
        finally:
            for task in self._operations.values():
                task.cancel()

    async def _greet(self) -> None:
        while (message := await self._receive())["type"] == "ping":
            await self._send(type="pong")
        if message["type"] != "connection_init":
            raise _Closing(4401, "send connection_init first")
        if verifier := self._backend.verifier:
            # A browser cannot set a header here, so clients put it in the payload, some of them under `headers`.
            given = _folded(message.get("payload"))
            given = {**self._socket.headers, **_folded(given.get("headers")), **given}
            try:
                self._claims = await verifier.current_claims(given.get("authorization"))
            except UnauthorizedError as error:
                raise _Closing(4403, str(error)) from None
            except KeysUnavailableError as error:
                raise _Closing(1013, str(error)) from None
        await self._send(type="connection_ack")

    async def _receive(self) -> dict[str, Any]:
        if (event := await self._socket.receive())["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        with suppress(InvalidRequestError):
            message = parse_json(event.get("text") or event.get("bytes") or "")
            if isinstance(message, dict) and isinstance(message.get("type"), str):
                return message
        raise _Closing(4400, "a message is a JSON object with a type")

    async def _send(self, **message: Any) -> None:
        await self._socket.send_text(encoded(message).decode())

    async def _handle(self, message: dict[str, Any]) -> None:
        match message["type"], message.get("id"):
            case "subscribe" | "start", str(id_):
                if id_ in self._operations:
                    raise _Closing(4409, f"Subscriber for {id_} already exists")
                if len(self._operations) >= MAX_OPERATIONS:
                    raise _Closing(4400, f"a connection has at most {MAX_OPERATIONS} operations at once")
                ready = asyncio.Event()
                self._operations[id_] = asyncio.create_task(self._operate(id_, message.get("payload"), ready))
                await ready.wait()  # What the client sends next, such as a mutation, finds the subscription in place.
            case "complete" | "stop", str(id_):
                if task := self._operations.pop(id_, None):
                    task.cancel()
                    if self._is_earlier:
                        await self._send(type="complete", id=id_)
            case "ping", _:
                await self._send(type="pong")
            case "connection_terminate", _:
                raise _Closing(1000, "")
            case "connection_init", _:
                raise _Closing(4429, "Too many initialisation requests")
            case kind, _ if kind != "pong":
                raise _Closing(4400, "unknown type of message, or no id")

    async def _operate(self, id_: str, payload: Any, ready: asyncio.Event) -> None:
        executor = self._backend.executor
        end: dict[str, Any] = {"type": "complete"}
        with suppress(WebSocketDisconnect, RuntimeError):  # Starlette raises the latter once the socket is closed.
            try:
                request = await run_in_threadpool(executor.request, payload, self._claims)
                if request.kind == "subscription":
                    await self._stream(id_, request, ready)
                else:
                    ready.set()
                    await self._next(id_, await execute(self._backend, request))
            except InvalidRequestError as error:
                errors = refusal(error)["errors"]
                end = {"type": "error", "payload": errors[0] if self._is_earlier else errors}
            finally:
                ready.set()
            del self._operations[id_]
            await self._send(id=id_, **end)

    async def _next(self, id_: str, response: Any) -> None:
        await self._send(type="data" if self._is_earlier else "next", id=id_, payload=response)

    async def _stream(self, id_: str, request: Request, ready: asyncio.Event) -> None:
        executor = self._backend.executor
        publisher = self._backend.publisher
        loop = asyncio.get_running_loop()
        queue = asyncio.Queue[Delivery]()
        waiting = 0

        def enqueue(rows: Delivery) -> None:
            nonlocal waiting
            if (waiting := waiting + len(rows)) > MAX_ROWS:
                publisher.remove(subscriber)
                rows = f"the subscriber has fallen more than {MAX_ROWS:,} events behind"
            queue.put_nowait(rows)

        def deliver(rows: Delivery) -> None:
            with suppress(RuntimeError):  # The server is stopping.
                loop.call_soon_threadsafe(enqueue, rows)

        subscriber = executor.subscriber(request, deliver)
        publisher.add(subscriber)
        ready.set()
        try:
            while not isinstance(rows := await queue.get(), str):
                for start in range(0, len(rows), _EVENTS_AT_ONCE):
                    part = rows[start : start + _EVENTS_AT_ONCE]
                    for response in await run_in_threadpool(executor.events, request, subscriber, part):
                        await self._next(id_, response)
                    waiting -= len(part)
            raise InvalidRequestError(rows)
        finally:
            publisher.remove(subscriber)


def _folded(given: Any) -> dict[str, Any]:
    return {key.lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
