"""Begin a run from a task that may be cancelled."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from trustlayer.enforcement import Run


async def started(beginning: Awaitable[Run[Any]]) -> Run[Any]:
    """Await a run. A thread cannot be stopped, so one that it accepts too late gets a receipt."""
    task = asyncio.ensure_future(beginning)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.shield(_abandon(task))
        raise


async def _abandon(task: Awaitable[Run[Any]]) -> None:
    with suppress(Exception):  # refused, so there is no run; the cancellation is what to report
        await (await task).afinish("cancelled")
