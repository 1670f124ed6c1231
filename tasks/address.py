"""Broker URLs. Only `connection_options` ever hands out the credentials."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

from onnx_light.errors import UsageError

__all__ = ["BrokerAddress", "parse_broker_url"]

# Credentials reach to the last @, so a password may hold @ / ? and # as they are.
_URL = re.compile(
    r"""(?P<scheme>rediss?)://
        (?:(?P<username>[^:]*)(?::(?P<password>.*))?@)?
        (?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?))
        (?::(?P<port>[0-9]{1,5}))?
        (?:/(?P<db>[0-9]{0,5})/?)?
        (?:\?(?P<query>[^@]*))?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_CHOICES = {"ssl_cert_reqs": ("required", "none"), "ssl_check_hostname": ("true", "false")}


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    db: int
    tls: bool
    tls_options: dict[str, str]
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        """The URL without its credentials."""
        query = f"?{urlencode(self.tls_options, safe='/')}" if self.tls_options else ""
        return f"{'rediss' if self.tls else 'redis'}://{self.location}{query}"

    @property
    def location(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}/{self.db}"

    def connection_options(self) -> dict[str, Any]:
        """The keywords of a redis-py connection."""
        options = {"host": self.host, "port": self.port, "db": self.db}
        credentials = {"username": self.username, "password": self.password}
        return options | credentials | (self._tls_keywords() if self.tls else {})

    def scrub(self, text: str) -> str:
        """Somebody else's text, made safe to show."""
        for secret in filter(None, (self.password, self.username)):
            text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "***", text)
        return text

    def _tls_keywords(self) -> dict[str, Any]:
        verify = self.tls_options.get("ssl_cert_reqs") != "none"
        return {
            **self.tls_options,
            "ssl_cert_reqs": "required" if verify else "none",
            "ssl_check_hostname": verify and self.tls_options.get("ssl_check_hostname") != "false",
        }


def parse_broker_url(url: str) -> BrokerAddress:
    # No message repeats the URL: in a malformed one, the password could be anywhere.
    match = _URL.fullmatch(url.strip())
    if match is None or not 0 < int(match["port"] or 6379) < 65536:
        raise UsageError(
            "The broker URL is not valid. Write it as redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], "
            "or with rediss:// for TLS."
        )
    if match["username"] and match["password"] is None:
        raise UsageError(
            "The broker URL has a user but no password. Write USER:PASSWORD@, "
            "or :PASSWORD@ if the broker has no users."
        )
    tls = match["scheme"].lower() == "rediss"
    options = parse_qsl(match["query"] or "", keep_blank_values=True)
    return BrokerAddress(
        host=match["ipv6"] or match["host"],
        port=int(match["port"] or 6379),
        db=int(match["db"] or 0),
        tls=tls,
        tls_options={name: _check_tls_option(name, value, tls) for name, value in options},
        username=unquote(match["username"] or "") or None,
        password=unquote(match["password"] or "") or None,
    )


def _check_tls_option(name: str, value: str, tls: bool) -> str:
    if not tls or name not in (*_TLS_FILES, *_TLS_CHOICES):
        raise UsageError(
            "The broker URL has an option that is not known. Only rediss:// takes options: "
            f"{', '.join((*_TLS_FILES, *_TLS_CHOICES))}."
        )
    if name in _TLS_FILES:
        path = Path(value).expanduser()
        if not path.is_file():
            raise UsageError(f"The broker URL's {name} is {value}, which is no file. Correct it.")
        return str(path.absolute())
    # Celery's own spelling is CERT_REQUIRED.
    choice = value.lower().removeprefix("cert_")
    if choice not in _TLS_CHOICES[name]:
        raise UsageError(f"The broker URL's {name} must be {' or '.join(_TLS_CHOICES[name])}.")
    return choice
