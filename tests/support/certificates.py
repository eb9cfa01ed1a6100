"""TLS for a test's server, from an authority of the tests' own."""

import ssl
from functools import cache

import trustme


@cache
def authority():
    return trustme.CA()


@cache
def server_tls(certified_name="127.0.0.1"):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority().issue_cert(certified_name).configure_cert(context)
    return context
