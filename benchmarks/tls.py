"""A throwaway certificate for the loopback servers."""

import contextlib
import ssl
import subprocess
import tempfile
from collections.abc import Iterator

MAKE_CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"


@contextlib.contextmanager
def certificate() -> Iterator[str]:
    """Yields the path of a PEM file that holds a key and its certificate."""
    command = [*MAKE_CERTIFICATE.split(), "-subj", "/CN=localhost", "-keyout", "-"]
    with tempfile.NamedTemporaryFile(suffix=".pem") as file:
        file.write(subprocess.run(command, check=True, capture_output=True).stdout)
        file.flush()
        yield file.name


def server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with certificate() as path:
        context.load_cert_chain(path)
    return context
