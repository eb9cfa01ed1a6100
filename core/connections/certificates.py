"""Whose word is taken for a server's identity."""

import ssl
from pathlib import Path

import httpx

from deltadesk.core.errors import DeltaDeskError


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """`ca_file` alone, or else the usual authorities."""
    if ca_file is None:
        # On macOS, Python does not see the system's list. Elsewhere that is where organisations put their own.
        context = httpx.create_ssl_context()
        context.load_default_certs()
        return context
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise DeltaDeskError(
            f"{ca_file.name} is missing or is not a certificate in PEM form.",
            remedy="Correct the connection's ca_file.",
        ) from None
