"""A private certificate authority and the contexts that go with it."""

import ssl

import trustme


class Certificates:
    """``server`` and ``client`` are matching contexts for the name localhost."""

    def __init__(self, folder):
        self.authority = trustme.CA()
        self.leaf = self.authority.issue_cert("localhost", "127.0.0.1")
        self.authority_file = str(folder / "authority.pem")
        self.leaf_file = str(folder / "localhost.pem")
        self.authority.cert_pem.write_to_path(self.authority_file)
        self.leaf.private_key_and_cert_chain_pem.write_to_path(self.leaf_file)
        self.server = self.new_server()
        self.client = self.new_client()

    def new_server(self, leaf=None, context_class=ssl.SSLContext):
        context = context_class(ssl.PROTOCOL_TLS_SERVER)
        (leaf or self.leaf).configure_cert(context)
        return context

    def new_client(self, context_class=ssl.SSLContext):
        context = context_class(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.authority_file)
        return context
