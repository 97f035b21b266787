"""An authority, and the certificates that it has signed."""

import ssl
from pathlib import Path

import trustme


class Certificates:
    def __init__(self, folder):
        Path(folder).mkdir(exist_ok=True)
        self.ca, self.cert, self.key, self.client_cert, self.client_key = (
            Path(folder, f"{name}.pem") for name in ("ca", "cert", "key", "client-cert", "client-key")
        )
        self.renew()
        self.serving = ["--tls-cert", self.cert, "--tls-key", self.key]
        self.showing = ["--client-cert", self.client_cert, "--client-key", self.client_key]

    def renew(self):
        """Replaces them all, the authority too."""
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        for name, cert, key in [("server", self.cert, self.key), ("trainer-7", self.client_cert, self.client_key)]:
            issued = authority.issue_cert("127.0.0.1", common_name=name)
            issued.cert_chain_pems[0].write_to_path(cert)
            issued.private_key_pem.write_to_path(key)

    def for_pyarrow(self):
        files = {"tls_root_certs": self.ca, "cert_chain": self.client_cert, "private_key": self.client_key}
        return {name: path.read_bytes() for name, path in files.items()}

    def context(self, *, show):
        context = ssl.create_default_context(cafile=self.ca)
        if show:
            context.load_cert_chain(self.client_cert, self.client_key)
        return context
