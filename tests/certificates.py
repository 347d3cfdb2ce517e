"""A certificate authority of the tests' own."""

import ssl

import trustme


class Authority:
    """A process trusts it when SSL_CERT_FILE names `path`."""

    def __init__(self, folder):
        self._authority, self.path = trustme.CA(), folder / "authority.pem"
        self._authority.cert_pem.write_to_path(self.path)

    def server_context(self, host, **validity):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._authority.issue_cert(host, **validity).configure_cert(context)
        return context

    def write_certificate(self, host, path):
        """With its key, in one file."""
        self._authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(path)
