"""The socket module's own class. gevent, PySocks and test tools rebind the name `socket.socket`."""

import _socket
import socket

PlainSocket = next(
    kind for kind in _socket.socket.__subclasses__() if kind.__module__ == socket.__name__
)
