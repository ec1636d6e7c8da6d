"""Which Python is under test."""

import importlib.util
import sys

import pytest


def since(major, minor):
    """Mark a test of something that asyncio gained in that version."""
    return pytest.mark.skipif(sys.version_info < (major, minor), reason=f"new in {major}.{minor}")


def is_before(releases):
    """Is this Python older than the release of its series in, say, ``"3.12.9 3.13.2"``?

    A series that is not named counts as older if a later one is.
    """
    named = [tuple(map(int, release.split("."))) for release in releases.split()]
    running = sys.version_info[:3]
    own_series = [release for release in named if release[:2] == running[:2]]
    return running < max(own_series or named)


def needs(package):
    """For those of tests/requirements.txt that not every Python gets."""
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")
