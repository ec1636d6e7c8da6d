"""A plugin that runs any tests with accelerate() on: ``pytest -p accelerate.everywhere``."""

import pytest

import aioev


def pytest_configure():
    if not aioev.accelerate():
        raise pytest.UsageError("aioev.accelerate() replaced nothing")


def pytest_report_header():
    return "aioev.accelerate() is on"
