"""The helpers that a module copies for a table with an `async lazy` input."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import aclosing
from decimal import getcontext, setcontext


def _memoize_async[T](
    function: Callable[[], Awaitable[T]],
) -> Callable[[], Awaitable[T]]:
    results: list[T] = []

    async def get_result() -> T:
        if not results:
            results.append(await function())
        return results[0]

    return get_result


def _bind_decimal_context_async[T](
    function: Callable[[], Awaitable[T]],
) -> Callable[[], Awaitable[T]]:
    """Make `function` run in the caller's decimal context, and not in this module's."""
    caller_context = getcontext()

    async def call_in_context() -> T:
        previous_context = getcontext()
        setcontext(caller_context)
        try:
            return await function()
        finally:
            setcontext(previous_context)

    return call_in_context


async def _make_awaitable[T](value: T) -> T:
    return value


def _defer[T](items: AsyncIterable[T]) -> Callable[[], Awaitable[T]]:
    """Return a function for the only item. A generator can await, and a lambda cannot."""

    async def get_item() -> T:
        (result,) = [item async for item in items]
        return result

    return get_item


async def _any_async(tests: AsyncGenerator[bool]) -> bool:
    async with aclosing(tests):
        async for test in tests:
            if test:
                return True
    return False


async def _all_async(tests: AsyncGenerator[bool]) -> bool:
    async with aclosing(tests):
        async for test in tests:
            if not test:
                return False
    return True


async def _next_async[T](items: AsyncGenerator[T]) -> T | None:
    async with aclosing(items):
        return await anext(items, None)
