"""A caller's token and TLS files."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._errors import InputError

_VARIABLES = {"ca": "FLIGHTSRV_TLS_CA", "cert": "FLIGHTSRV_CLIENT_CERT", "key": "FLIGHTSRV_CLIENT_KEY"}
_KEYWORDS = {"ca": "tls_root_certs", "cert": "cert_chain", "key": "private_key"}


@dataclass(frozen=True, kw_only=True)
class TLS:
    """The PEM files for a grpc+tls:// server.

    Args:
        ca: The authorities to trust. The default is `FLIGHTSRV_TLS_CA`, or else the system's.
        cert: The certificate to show, if the server asks for one. The default is `FLIGHTSRV_CLIENT_CERT`.
        key: Its key. The default is `FLIGHTSRV_CLIENT_KEY`.
    """

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None


@dataclass(frozen=True)
class Credentials:
    """Reads the environment and the files at each call, so that secrets can rotate and are never pickled."""

    token: str | None = field(default=None, repr=False)
    tls: TLS = field(default_factory=TLS)

    @classmethod
    def of(cls, token: str | None, tls: TLS | None) -> "Credentials":
        if not isinstance(token, str | None):
            raise InputError(f"token= takes the token as text, not a {type(token).__name__}")
        if not isinstance(tls, TLS | None):
            raise InputError('tls= takes a flightsrv.TLS, as in flightsrv.TLS(ca="ca.pem")')
        files = {role: os.path.abspath(path) for role in _VARIABLES if (path := getattr(tls, role, None))}
        return cls(token, TLS(**files))

    def _token(self) -> str:
        path = os.environ.get("FLIGHTSRV_TOKEN_FILE")
        if self.token is None and path:
            token = _read(path, "FLIGHTSRV_TOKEN_FILE").decode("utf-8-sig", "replace").strip()
        else:
            token = (os.environ.get("FLIGHTSRV_TOKEN", "") if self.token is None else self.token).strip()
        if not all("!" <= letter <= "~" for letter in token):
            raise InputError("the token has a space or a character that is not ASCII; give the token alone")
        return token

    def _files(self) -> dict[str, str]:
        paths = {role: getattr(self.tls, role) or os.environ.get(name) for role, name in _VARIABLES.items()}
        if bool(paths["cert"]) != bool(paths["key"]):
            raise InputError("a client's certificate and its key go together; give both cert= and key=")
        return {role: path for role, path in paths.items() if path}

    def headers(self) -> list[tuple[bytes, bytes]]:
        return [(b"authorization", f"Bearer {token}".encode())] if (token := self._token()) else []

    def for_pyarrow(self, uri: str) -> dict[str, Any]:
        """Returns keyword arguments of flight.connect."""
        if not uri.startswith("grpc+tls:"):
            return {}
        files = self._files()
        keys = {_KEYWORDS[role]: _read(path, f"the TLS {role}= or {_VARIABLES[role]}") for role, path in files.items()}
        try:  # for a bad file, gRPC would report only that it has no address
            check = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if "ca" in files:
                check.load_verify_locations(files["ca"])
            if "cert" in files:
                check.load_cert_chain(files["cert"], files["key"], password="")
        except ssl.SSLError as error:
            raise InputError(
                f"the TLS files cannot be used ({error}); give certificates as PEM, and the cert's own key"
            ) from None
        return keys

    def for_command(self) -> dict[str, str]:
        """Returns variables for the binary."""
        return {"FLIGHTSRV_TOKEN": self._token()} | {_VARIABLES[role]: path for role, path in self._files().items()}


def _read(path: str, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:  # without the path, in case that is the secret itself
        raise InputError(f"{what} names no file that can be read ({error.strerror})") from None
