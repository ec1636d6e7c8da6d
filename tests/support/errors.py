"""Checks on what reached the loop's exception handler."""


def take_only(loop_errors):
    """Remove and return the one report that must be there."""
    assert len(loop_errors) == 1, loop_errors
    return loop_errors.pop()


def fail(error):
    """``raise`` as a callback."""
    raise error
