import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import pytest
from api.test_auth import NOTES, bearer, guarded
from api.test_rest import at, with_operations
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connected(url, headers=None, **options):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def result(client, name, **arguments):
    answer = await client.call_tool(name, arguments)
    value = json.loads(answer.content[0].text)
    return value["errors"][0]["message"] if answer.is_error else value


def test_tools_and_resources(api):
    async def use(path, mode):
        async with connected(at(api, path), mode=mode) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            queries = {"Both", "GetItems", "GetCustomers", "GetNamed", "GetRating", "GetStars"}
            assert tools.keys() == queries | {"Rate", "AddRating"}
            assert {name for name, tool in tools.items() if tool.annotations.read_only_hint} == queries
            assert tools["GetCustomers"].description == "People who buy."
            assert tools["GetNamed"].input_schema["required"] == ["name"]
            assert await result(client, "GetItems") == [{"id": 1}, {"id": 2}]
            assert await result(client, "Rate", item=1, tip=0.1) == [{"item": 1, "tip": 0.1}]
            assert "cannot hold '0.001'" in await result(client, "Rate", item=1, tip=0.001)
            assert "did you mean 'name'?" in await result(client, "GetNamed", nam="A")
            with pytest.raises(MCPError, match="did you mean 'GetStars'"):
                await client.call_tool("GetStar", {})

            [template] = (await client.list_resource_templates()).resource_templates
            read = await client.read_resource(template.uri_template.format(name="B"))
            assert json.loads(read.contents[0].text) == [{"id": 2}]
            with pytest.raises(MCPError, match="no such resource"):
                await client.read_resource("millpond://api/queries/Stars")

    with_operations(api).start()
    asyncio.run(use("/mcp", "auto"))
    asyncio.run(use("/v1/mcp", "legacy"))

    tip = "12345678901234567890.12"
    params = f'{{"name": "Rate", "arguments": {{"item": 1, "tip": {tip}}}}}'
    body = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'
    assert tip in api.http.post(at(api, "/mcp"), content=body, headers={"content-type": "application/json"}).text


def test_each_caller_has_the_claims_of_their_own_token(api):
    async def use():
        url = at(api, "/mcp")
        async with connected(url, bearer(1)) as first, connected(url, bearer(2)) as second:
            await asyncio.gather(result(first, "Note", body="of 1"), result(second, "Note", body="of 2"))
            assert await result(first, "Mine") == [{"body": "of 1"}]
            assert await result(second, "Mine") == [{"body": "of 2"}]

    api.script(NOTES, engines=guarded(), compiler={"api": {"add-prefix": False}}).start()
    asyncio.run(use())
