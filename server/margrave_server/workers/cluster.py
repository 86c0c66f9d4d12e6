"""Where a Dask cluster is, and whether it is safe to use."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from margrave.addresses import is_loopback
from margrave.errors import InvalidInput


@dataclass(frozen=True)
class Cluster:
    """A scheduler's address, and the PEM files for mutual TLS with it."""

    address: str
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        parts = urlsplit(self.address if "://" in self.address else f"//{self.address}")
        files = (self.ca, self.cert, self.key)
        wants_tls = parts.scheme == "tls" or any(files) or not is_loopback(parts.hostname or "")
        if wants_tls and not (parts.scheme == "tls" and all(files)):
            raise InvalidInput(
                "Dask runs whatever it is sent, so a scheduler beyond loopback needs mutual TLS: "
                "give a tls:// address, a CA, a certificate and a key"
            )
        if find_spec("distributed") is None:
            raise InvalidInput('a Dask scheduler needs the extra: pip install ".[dask]"')
