"""The kinds of connection in workspace.toml. None of them holds a secret."""

import re
from dataclasses import replace
from typing import Annotated, ClassVar, Literal
from urllib.parse import parse_qsl, unquote_plus, urlencode

from pydantic import Field, field_validator, model_validator

from deltadesk.core.config.database_address import DEFAULT_PORTS, DatabaseAddress
from deltadesk.core.config.kinds import Kinds
from deltadesk.core.config.reading import WrongSetting
from deltadesk.core.config.settings import Hint, KindSettings, OpenPath, Text

_SECRET_OPTION = re.compile(r"(password|passwd|pwd|secret|token)\d*\s*=", re.IGNORECASE)
# Any other option might send the password to another server, or send it less safely.
_HARMLESS_OPTIONS = {"application_name", "charset", "client_encoding", "connect_timeout", "options"}
_KEEP_IT_SAFE = 'Remove it, and save it on the Settings page or with "deltadesk secret set".'

CertificateAuthority = Annotated[
    OpenPath | None,
    Field(title="Certificate authority", description="A PEM file, if your organisation signs its own certificates."),
]


class ConnectionSettings(KindSettings):
    secret_title: ClassVar[str] = "Password"
    # A secret such as a key file is chosen as a file, not typed.
    secret_is_file: ClassVar[bool] = False

    @property
    def account(self) -> str:
        """The host, port and user that a keyring entry is tied to."""
        raise NotImplementedError

    @property
    def takes_secret(self) -> bool:
        return True

    @model_validator(mode="before")
    @classmethod
    def _holds_no_secret(cls, values: object) -> object:
        for name in values if isinstance(values, dict) else ():
            if name.lower() in ("password", "secret", "token") and name not in cls.model_fields:
                raise WrongSetting((name,), f"a secret may not stand in a file. {_KEEP_IT_SAFE}")
        return values


class DatabaseConnection(ConnectionSettings):
    """A SQLite, PostgreSQL, MySQL or MariaDB database."""

    label = "Database"
    kind: Literal["database"] = "database"
    url: Annotated[Text, Hint("database_url")] = Field(
        title="Address",
        description="Without the password, such as postgresql://user@host/database or sqlite:///file.db.",
    )

    @field_validator("url")
    @classmethod
    def _is_an_address_without_a_password(cls, url: str) -> str:
        address = _parsed(url)
        options = address.options if address.backend == "sqlite" else url
        if address.had_password or _SECRET_OPTION.search(unquote_plus(options)):
            raise ValueError(f"the address holds a password, which may not stand in a file. {_KEEP_IT_SAFE}")
        if not re.fullmatch(r"[0-9]{0,5}", address.port) or int(address.port or 0) > 65_535:
            raise ValueError("what follows the server's name and its colon must be a port number.")
        return url.strip()

    @property
    def backend(self) -> str:
        return _parsed(self.url).backend

    @property
    def account(self) -> str:
        address = _parsed(self.url)
        port = "" if address.port == DEFAULT_PORTS.get(address.backend) else address.port
        login = replace(address, host=address.host.lower(), port=port).login
        options = [pair for pair in parse_qsl(address.options) if pair[0] not in _HARMLESS_OPTIONS]
        return f"{address.backend}://{login}?{urlencode(options)}".removesuffix("?")

    @property
    def takes_secret(self) -> bool:
        return self.backend != "sqlite"


def _parsed(url: str) -> DatabaseAddress:
    if address := DatabaseAddress.parse(url):
        return address
    raise ValueError("this is not a database address. Write it like postgresql://user@host/database.")


CONNECTIONS: Kinds[ConnectionSettings] = Kinds(
    "deltadesk.core.config",
    database="connections.DatabaseConnection",
    http="service_connections.HttpConnection",
    google="service_connections.GoogleConnection",
    smtp="smtp_connection.SmtpConnection",
)
