import functools
import re
import ssl

import pytest
from support import protocols


class Overriding(ssl.SSLObject):
    """Overrides send aioev's records through ssl's methods, not straight to OpenSSL."""

    def read(self, *args):
        return super().read(*args)

    def write(self, data):
        return super().write(data)


REPEATS = [
    # Batching is the same for each kind of socket and protocol.
    *({"batching", other} for other in ("unix", "overridden", "buffered")),
    {"asyncio", "overridden"},  # Stock asyncio calls ssl's methods in any case.
    {"unix", "buffered"},  # How bytes reach a protocol does not depend on the socket's family.
]


def pytest_collection_modifyitems(items):
    """Leave out the variants that would run the same code as another."""

    def repeats_itself(item):
        variant = (getattr(item, "callspec", None) and item.callspec.id) or ""
        words = set(re.split("[- ]", variant))
        return any(pair <= words for pair in REPEATS)

    items[:] = [item for item in items if not repeats_itself(item)]


@pytest.fixture
def overriding_contexts(tls, monkeypatch):
    for context in (tls.client, tls.server):
        monkeypatch.setattr(context, "sslobject_class", Overriding)


@pytest.fixture(params=["tcp", "unix", "tls", "tls overridden"])
def kind(request):
    if "overridden" in request.param:
        request.getfixturevalue("overriding_contexts")
    return request.param.split()[0]


@pytest.fixture
def connect(kind, tls):
    """``await connect(client, server)`` joins two protocols by each kind of stream."""
    return functools.partial(protocols.connect, kind=kind, tls=tls)


@pytest.fixture(params=[protocols.Recorder, protocols.BufferedRecorder], ids=["plain", "buffered"])
def recorder(request):
    return request.param
