"""Connections to web services."""

import re
from ipaddress import ip_address
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, model_validator

from deltadesk.core.config.connections import CertificateAuthority, ConnectionSettings
from deltadesk.core.config.reading import WrongSetting
from deltadesk.core.config.settings import Text

_DEFAULT_PORTS = {"http": 80, "https": 443}
SECRET_NAME = re.compile(
    r"(x[-_])?((proxy-)?authorization|cookie|password|(client[-_]?)?secret|api[-_]?key"
    r"|(access|api|auth|private)[-_]?token)",
    re.IGNORECASE,
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def refuse_secret_name(name: str) -> str:
    """For the name of a header or of a query parameter whose value stands in a file."""
    if SECRET_NAME.fullmatch(name):
        raise ValueError(
            f'"{name}" is a secret, which may not stand in a file. Have a web service connection send it instead.'
        )
    return name


def web_address(address: str) -> str:
    """Its errors never quote the address, which may hold a secret."""
    address = address.strip()
    try:
        parts = urlsplit(address)
        sound = parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.port != 0 and " " not in parts.netloc
    except ValueError:
        sound = False
    if not sound:
        raise ValueError("this is not a web address. Write it like https://api.example.org/v1.")
    if "@" in parts.netloc:
        raise ValueError("the address holds a user name or a password. Have a connection send them instead.")
    for name, _ in parse_qsl(parts.query):
        refuse_secret_name(name)
    return address


def origin_of(address: str) -> str:
    """The scheme, host and port, in one spelling."""
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or _DEFAULT_PORTS.get(parts.scheme)}"


def is_private_in_transit(address: str) -> bool:
    """Whether what is sent there is encrypted, or stays on this computer."""
    parts = urlsplit(address)
    try:
        return parts.scheme == "https" or parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def _header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("a header's name has no spaces, colons or accents. Write it like X-API-Key.")
    return name


WebAddress = Annotated[Text, AfterValidator(web_address)]
HeaderName = Annotated[Text, AfterValidator(_header_name)]
TimeoutSeconds = Annotated[
    float, Field(gt=0, le=3600, title="Time limit", description="How many seconds the service may stay silent.")
]
Retries = Annotated[
    int, Field(ge=0, le=10, title="Retries", description="How often to try again when the service is busy or down.")
]


class HttpConnection(ConnectionSettings):
    """A web service: a JSON API to read from, or a webhook to post to."""

    label = "Web service"
    secret_title: ClassVar[str] = "Token, key or password"

    kind: Literal["http"] = "http"
    url: WebAddress = Field(
        title="Address", description="Such as https://api.example.org/v1. The secret is sent to this server alone."
    )
    auth: Literal["bearer", "basic", "header", "query", "address", "none"] = Field(
        "bearer",
        title="Sign-in",
        description="How the secret is sent: as a bearer token, as the user's password (basic), in a header, "
        "in a query parameter, or as the whole address, like a chat webhook's.",
    )
    user: Text | None = Field(
        None, title="User", description="For basic sign-in. Without one, the secret is sent as the user name."
    )
    key_name: HeaderName | None = Field(
        None, title="Header or parameter", description="For header or query sign-in: its name, such as X-API-Key."
    )
    timeout_seconds: TimeoutSeconds = 60
    retries: Retries = 4
    ca_file: CertificateAuthority = None
    allow_unencrypted: bool = Field(
        False,
        title="Allow unencrypted sign-in",
        description="Send the secret to an http:// address, readable on its way.",
    )

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if self.auth in ("header", "query") and not self.key_name:
            raise WrongSetting(("key_name",), f"{self.auth} sign-in needs this name, such as X-API-Key.")
        if self.key_name and self.auth not in ("header", "query"):
            raise WrongSetting(("auth",), "a header or parameter is named, so this must be header or query.")
        if self.user and self.auth != "basic":
            raise WrongSetting(("auth",), "a user is named, so this must be basic.")
        if self.user and ":" in self.user:
            raise WrongSetting(("user",), "basic sign-in allows no colon in a user name.")
        if self.takes_secret and not (self.allow_unencrypted or is_private_in_transit(self.url)):
            raise WrongSetting(("url",), "others could read the secret. Use https://, or set allow_unencrypted.")
        return self

    @property
    def account(self) -> str:
        return origin_of(self.url).replace("://", f"://{self.user}@" if self.user else "://")

    @property
    def takes_secret(self) -> bool:
        return self.auth != "none"


class GoogleConnection(ConnectionSettings):
    """A Google service account, which can read the sheets that are shared with its email address."""

    label = "Google"
    secret_title: ClassVar[str] = "Key file"
    secret_is_file: ClassVar[bool] = True

    kind: Literal["google"] = "google"
    url: WebAddress = Field(
        "https://sheets.googleapis.com",
        title="Sheets API address",
        description="Change it only if your organisation reaches Google through an address of its own.",
    )
    timeout_seconds: TimeoutSeconds = 200
    # Google's quotas are by the minute, which six doubling pauses outlast.
    retries: Retries = 6

    @model_validator(mode="after")
    def _is_encrypted(self) -> Self:
        if not is_private_in_transit(self.url):
            raise WrongSetting(("url",), "it must start with https://.")
        return self

    @property
    def account(self) -> str:
        return origin_of(self.url)
