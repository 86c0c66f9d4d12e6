"""Which server a command talks to."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from cyclopts.types import NonNegativeFloat

import margrave as mg
from margrave.cli.options import as_arguments
from margrave.defaults import DEFAULT_TIMEOUT
from margrave.embedded import EmbeddedServer
from margrave.embedded_client import client_of
from margrave.errors import InvalidInput

if TYPE_CHECKING:
    from margrave.client import Client


@Parameter(name="*", group="Server")
@dataclass(frozen=True)
class Connection:
    """
    Attributes:
        server: A running server, as HOST:PORT; by default MARGRAVE_SERVER, or an embedded one.
        store: The embedded server's folder or URL; by default MARGRAVE_STORE, or your data folder.
        token: A bearer token.
        tls: Connect by TLS.
        ca: The certificates to trust, as PEM.
        cert: Your certificate, for mutual TLS.
        key: That certificate's private key.
        allow_cleartext_token: Send the token to another machine without TLS.
        timeout: Seconds to wait for a look-up or a batch of predictions; by default 60.
    """

    server: str | None = None
    store: str | None = None
    token: Annotated[str | None, Parameter(env_var="MARGRAVE_TOKEN", allow_leading_hyphen=True)] = (
        None
    )
    tls: Annotated[bool, Parameter(env_var="MARGRAVE_TLS")] = False
    ca: Annotated[Path | None, Parameter(env_var="MARGRAVE_CA")] = None
    cert: Annotated[Path | None, Parameter(env_var="MARGRAVE_CERT")] = None
    key: Annotated[Path | None, Parameter(env_var="MARGRAVE_KEY")] = None
    allow_cleartext_token: Annotated[bool, Parameter(env_var="MARGRAVE_ALLOW_CLEARTEXT_TOKEN")] = (
        False
    )
    timeout: Annotated[NonNegativeFloat, Parameter(env_var="MARGRAVE_TIMEOUT")] = DEFAULT_TIMEOUT

    @contextmanager
    def starting(self) -> Iterator[Callable[[], "Client"]]:
        """Starts the embedded server, if one is needed. The function given waits for a client."""
        if self.server and self.store:
            raise InvalidInput("--store is for the embedded server, so it cannot go with --server")
        address = self.server or (None if self.store else os.environ.get("MARGRAVE_SERVER"))
        with ExitStack() as stack:
            if address:
                yield lambda: stack.enter_context(self._connect(address))
            else:
                server = EmbeddedServer(self.store)
                stack.callback(server.stop)
                yield lambda: stack.enter_context(client_of(server, self.timeout))

    def _connect(self, address: str) -> "Client":
        options = asdict(self)
        del options["server"], options["store"]
        return mg.connect(address, **options)

    def arguments(self) -> list[str]:
        """The options that reach the same models again. The token is left out."""
        return as_arguments(self, "token", "timeout")
