"""Stored operations as the tools and resources of the Model Context Protocol, over streamable HTTP.

There are no sessions, so each request shows its own token, and a client carries on when the server is replaced.
"""

from __future__ import annotations

from typing import Any
from urllib.parse import parse_qsl

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from millpond.api.execution.documents import InvalidRequestError
from millpond.api.execution.executor import Response, refusal
from millpond.api.execution.inputs import Claims
from millpond.api.live.backend import Backend
from millpond.api.operations.endpoints import matching
from millpond.api.operations.json_schemas import variables_schema
from millpond.api.operations.operation import StoredOperation
from millpond.api.transport.calls import call, with_url_values
from millpond.api.transport.http import MAX_BODY_BYTES, encoded, parse_json
from millpond.api.transport.metrics import note_result
from millpond.diagnostics import suggest

_SCHEME = "millpond://api/"
_JSON = "application/json"


class McpExchange:
    """The ASGI response to one request, whose token has been verified and whose body has been read."""

    def __init__(self, backend: Backend, request: Request, claims: Claims, body: bytes) -> None:
        self._backend = backend
        self._request = request
        self._claims = claims
        self._body = body
        self._tools = {one.name: one for one in backend.endpoints.mcp if one.mcp == "TOOL"}
        self._resources = [one for one in backend.endpoints.mcp if one.mcp == "RESOURCE"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": self._body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        server: Server[Any] = Server(
            "millpond",
            version="1",
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
        )
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=MAX_BODY_BYTES
        )
        async with manager.run():
            await manager.handle_request(scope, replay, send)

    async def _list_tools(self, context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(operation) for operation in self._tools.values()])

    async def _call_tool(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if not (operation := self._tools.get(params.name)):
            hint = suggest(params.name[:100], self._tools) or "tools/list names them"
            raise MCPError(types.INVALID_PARAMS, f"there is no such tool; {hint}")
        try:
            message = await run_in_threadpool(parse_json, self._body)  # The SDK's reading has rounded the decimals.
            response = await self._call(operation, message["params"].get("arguments") or {})
        except InvalidRequestError as error:
            response = refusal(error)
            note_result(self._request.scope, response)
        has_failed = "errors" in response
        text = await _text(response if has_failed else response["data"])
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=has_failed)

    async def _list_resources(self, context: Any, params: Any) -> types.ListResourcesResult:
        resources = [
            types.Resource(name=one.name, uri=_SCHEME + one.path, description=one.description, mime_type=_JSON)
            for one in self._resources
            if not one.path_variables and not any(variable.is_required for variable in one.variables.values())
        ]
        return types.ListResourcesResult(resources=resources)

    async def _list_templates(self, context: Any, params: Any) -> types.ListResourceTemplatesResult:
        templates = [
            types.ResourceTemplate(
                name=one.name, uri_template=_template(one), description=one.description, mime_type=_JSON
            )
            for one in self._resources
            if one.variables
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def _read_resource(self, context: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        path, _, query = params.uri.removeprefix(_SCHEME).partition("?")
        try:
            if not (found := matching(self._resources, path)):
                raise InvalidRequestError("there is no such resource")
            operation, pairs = found[0]
            pairs += parse_qsl(query, keep_blank_values=True, errors="strict")
            response = await self._call(operation, with_url_values(operation, pairs))
        except UnicodeDecodeError:
            raise MCPError(types.INVALID_PARAMS, "the URI is not UTF-8") from None
        except InvalidRequestError as error:
            response = refusal(error)
        if "errors" in response:
            raise MCPError(types.INVALID_PARAMS, response["errors"][0]["message"])
        contents = types.TextResourceContents(uri=params.uri, mime_type=_JSON, text=await _text(response["data"]))
        return types.ReadResourceResult(contents=[contents])

    async def _call(self, operation: StoredOperation, variables: dict[str, Any]) -> Response:
        return await call(self._backend, self._request, operation, variables, self._claims, len(self._body))


def _tool(operation: StoredOperation) -> types.Tool:
    # A mutation only adds rows, and nothing reaches past the project's own tables.
    hints = types.ToolAnnotations(read_only_hint=operation.is_query, destructive_hint=False, open_world_hint=False)
    return types.Tool(
        name=operation.name,
        description=operation.description,
        input_schema=variables_schema(operation.variables),
        annotations=hints,
    )


def _template(operation: StoredOperation) -> str:
    in_query = ",".join(name for name in operation.variables if name not in operation.path_variables)
    return _SCHEME + operation.path + (f"{{?{in_query}}}" if in_query else "")


async def _text(value: Any) -> str:
    return (await run_in_threadpool(encoded, value)).decode()
