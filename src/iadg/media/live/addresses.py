"""A network camera's address, which may hold a password in any of its parts but the host."""

import re
from dataclasses import dataclass, field

from iadg.errors import UsageError

_SCHEMES = ("rtsp", "rtsps", "http", "https")

_ADDRESS = re.compile(
    r"(?P<scheme>[a-z]+)://(?:[^/?#]*@)?(?P<host>(?:[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?)"
    r"(?:[/?#].*)?",
    re.IGNORECASE | re.ASCII,
)
_MAY_BE_ADDRESS = re.compile(r":/(?<!^.:/)|:.*@|[?&;].*=", re.DOTALL)
_MAX_LENGTH = 2000


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    """With the port, if one was given."""
    url: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Address:
        """No error repeats the text."""
        if text.partition("://")[0].lower() not in _SCHEMES:
            raise UsageError("the source is no file, and an address must start with rtsp(s):// or http(s)://")
        if len(text) > _MAX_LENGTH:
            raise UsageError(f"the address is over the limit of {_MAX_LENGTH:,} characters")
        # Where a password holds one of these, a part of it would be taken for the host, and looked up.
        if re.search(r"[/?#].*@", text.partition("://")[2], re.DOTALL):
            raise UsageError(
                "the address has an @ after a /, ? or #. In a password, write those as %2F, %3F and %23; "
                "in a path, write @ as %40"
            )
        found = _ADDRESS.fullmatch(text)
        if not found or not text.isprintable() or int(found["port"] or 0) > 65535:
            raise UsageError("the address is not of the form rtsp://user:password@host:port/path")
        scheme = found["scheme"].lower()
        return cls(scheme, found["host"], scheme + text[len(scheme) :])

    @property
    def hostname(self) -> str:
        """Without the port, or the brackets around an IPv6 address."""
        return re.sub(r":[0-9]+$", "", self.host).strip("[]")

    @property
    def is_encrypted(self) -> bool:
        return self.scheme in ("rtsps", "https")

    def __str__(self) -> str:
        """Without the path too, where some cameras take their password or a token."""
        return f"{self.scheme}://{self.host}"


def may_be_address(text: str) -> bool:
    """Mistyped ones too, which hold a password just the same."""
    return bool(_MAY_BE_ADDRESS.search(text))
