"""An event loop whose clock jumps to the next timer, so that an hour's test takes no time."""

import asyncio
import functools
import random
import selectors
from datetime import UTC, datetime

EPOCH = 1_800_000_000
_MOST_TURNS_IN_AN_INSTANT = 20_000


class _Selector(selectors.SelectSelector):
    time = 0.0
    _turns = 0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.time += timeout
        self._turns = 0 if timeout else self._turns + 1
        assert self._turns != _MOST_TURNS_IN_AN_INSTANT, "a task spins without waiting"
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._virtual = _Selector()
        super().__init__(self._virtual)

    def time(self):
        return self._virtual.time


def elapsed():
    return asyncio.get_running_loop().time()


def clock():
    return EPOCH + elapsed()


def stamp(ahead_s=0):
    return datetime.fromtimestamp(int(clock() + ahead_s), UTC).isoformat()


def later(delay_s, action, *args):
    return asyncio.get_running_loop().call_later(delay_s, action, *args)


def run(coroutine, seed=0):
    """Also fails on an exception that a task or a callback let slip."""
    slipped = []
    # The controller's jitter comes from the shared generator.
    state = random.getstate()
    random.seed(seed)
    try:
        with asyncio.Runner(loop_factory=_Loop) as runner:
            runner.get_loop().set_exception_handler(lambda _, context: slipped.append(context))
            result = runner.run(coroutine)
    finally:
        random.setstate(state)
    if slipped:
        raise AssertionError(slipped[0]["message"]) from slipped[0].get("exception")
    return result


def virtual(test):
    """Run an async test in virtual time."""

    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        run(test(*args, **kwargs))

    return wrapper
