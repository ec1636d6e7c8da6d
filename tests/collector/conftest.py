import pytest


@pytest.fixture(autouse=True)
def default_setting(monkeypatch):
    monkeypatch.delenv("AIOEV_PACE_GC", raising=False)
