"""Runs one turn with the official Python client, and prints each update and then the answer, one JSON value a line.

Usage: python client.py PROMPT COMMAND [ARG...]
"""

import asyncio
import os
import sys
from typing import Any, cast

import acp
from acp.schema import AllowedOutcome, PermissionOption, RequestPermissionResponse, TextContentBlock
from pydantic import BaseModel


def show(value: BaseModel) -> None:
    print(value.model_dump_json(by_alias=True, exclude_none=True))


class Editor:
    """The part of `acp.Client` that a client with no capabilities needs."""

    async def request_permission(self, options: list[PermissionOption], **_: Any) -> RequestPermissionResponse:
        once = next(option for option in options if option.kind == "allow_once")
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=once.option_id))

    async def session_update(self, update: BaseModel, **_: Any) -> None:
        show(update)


async def main(text: str, command: str, *args: str) -> None:
    async with acp.spawn_agent_process(cast(acp.Client, Editor()), command, *args, env=os.environ) as (agent, _):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
        show(await agent.prompt(session_id=session.session_id, prompt=[TextContentBlock(type="text", text=text)]))


asyncio.run(main(*sys.argv[1:]))
