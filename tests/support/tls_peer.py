"""The far end of a TLS connection, driven by hand so that it can break the rules."""

import asyncio
import ssl

from support.sockets import tcp_pair


class HandDrivenClient:
    def __init__(self, sock, context):
        self.sock, self.incoming, self.outgoing = sock, ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname="localhost")

    async def complete(self, operation):
        """Retry an operation of ``tls`` until it is done; its last output is left unsent."""
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                self.sock.sendall(self.outgoing.read())
                if data := await asyncio.get_running_loop().sock_recv(self.sock, 1 << 16):
                    self.incoming.write(data)
                else:
                    self.incoming.write_eof()

    def records(self, data=b""):
        """Everything that is due on the wire once this is written."""
        if data:
            self.tls.write(data)
        return self.outgoing.read()


async def serve_hand_driven_client(protocol, tls, first_data=b"", **options):
    near, far = tcp_pair()
    loop, client = asyncio.get_running_loop(), HandDrivenClient(far, tls.client)
    serving = loop.create_task(
        loop.connect_accepted_socket(lambda: protocol, near, ssl=tls.server, **options)
    )
    await client.complete(client.tls.do_handshake)
    far.sendall(client.records(first_data))
    await serving
    return client
