"""Samples on which the extension checks the two private layouts that accelerate() relies on."""

import contextlib

from .. import _core


class Instance:
    pass


async def sample() -> None:
    pass


def coroutines_can_be_imitated() -> bool:
    closed = sample()
    closed.close()
    with contextlib.closing(sample()) as unstarted:
        return _core.check_coroutine_layout(unstarted, closed)


def inline_values_are_known() -> bool:
    return _core.check_inline_values(Instance)
