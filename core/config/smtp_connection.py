"""The connection to a mail server."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from deltadesk.core.config.connections import CertificateAuthority, ConnectionSettings
from deltadesk.core.config.reading import WrongSetting
from deltadesk.core.config.settings import Text

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(\.{_ATOM})*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]+")
_USUAL_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def _mail_address(written: str) -> str:
    user, _, domain = written.strip().rpartition("@")
    try:
        address = f"{user}@{domain.encode('idna').decode()}"
    except UnicodeError:
        address = ""
    if not _ADDRESS.fullmatch(address) or len(address) > 254 or "=?" in address:
        raise ValueError("this is not one email address. Write it like ana@example.org, without a name.")
    return address


MailAddress = Annotated[Text, AfterValidator(_mail_address)]


class SmtpConnection(ConnectionSettings):
    """A mail server, which sends the emails and alerts of pipelines."""

    label = "Mail server"
    kind: Literal["smtp"] = "smtp"
    host: Text = Field(title="Server", description="Its name, such as smtp.example.org.")
    security: Literal["starttls", "tls", "none"] = Field(
        "starttls",
        title="Encryption",
        description="STARTTLS and TLS both check the server's certificate. None is for a relay without sign-in.",
    )
    port: int | None = Field(
        None, ge=1, le=65535, title="Port", description="Default: 587 for STARTTLS, 465 for TLS, 25 for none."
    )
    user: Text | None = Field(None, title="User", description="Leave it empty if the server asks for no sign-in.")
    sender: MailAddress = Field(title="Sender", description="The address that mail comes from.")
    ca_file: CertificateAuthority = None
    timeout_seconds: float = Field(
        30, gt=0, le=600, title="Time limit", description="How many seconds the server may stay silent."
    )

    @field_validator("host")
    @classmethod
    def _is_a_name_alone(cls, host: str) -> str:
        if not _HOST.fullmatch(host.strip()):
            raise ValueError("write the server's name alone, like smtp.example.org. The port has a setting of its own.")
        return host.strip()

    @model_validator(mode="after")
    def _password_is_encrypted(self) -> Self:
        if self.user and self.security == "none":
            raise WrongSetting(("security",), "others could read the password. Choose starttls or tls.")
        return self

    @property
    def used_port(self) -> int:
        return self.port or _USUAL_PORTS[self.security]

    @property
    def account(self) -> str:
        user = f"{self.user}@" if self.user else ""
        return f"smtp://{user}{self.host.lower()}:{self.used_port}"

    @property
    def takes_secret(self) -> bool:
        return self.user is not None
