import functools

import pytest
from support import protocols


@pytest.fixture(params=["tcp", "unix", "tls"])
def kind(request):
    return request.param


@pytest.fixture
def connect(kind, tls):
    """``await connect(client, server)`` joins two protocols by each kind of stream."""
    return functools.partial(protocols.connect, kind=kind, tls=tls)


@pytest.fixture(params=[protocols.Recorder, protocols.BufferedRecorder], ids=["plain", "buffered"])
def recorder(request):
    return request.param
