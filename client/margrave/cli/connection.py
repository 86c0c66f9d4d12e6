"""Which server a command talks to."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import margrave as mg
from margrave.cli.groups import as_arguments
from margrave.defaults import DEFAULT_TIMEOUT
from margrave.embedded import EmbeddedServer
from margrave.errors import InvalidInput

if TYPE_CHECKING:
    from margrave.client import Client

_option = partial(typer.Option, rich_help_panel="Server", show_default=False)


@dataclass(frozen=True)
class Connection:
    server: Annotated[
        str | None,
        _option(
            metavar="HOST:PORT",
            help="A running server; by default MARGRAVE_SERVER, or else an embedded one.",
        ),
    ] = None
    store: Annotated[
        str | None,
        _option(
            metavar="PATH_OR_URL",
            help="The embedded server's models; by default MARGRAVE_STORE, or your data folder.",
        ),
    ] = None
    token: Annotated[str | None, _option(envvar="MARGRAVE_TOKEN", help="A bearer token.")] = None
    tls: Annotated[bool, _option("--tls", envvar="MARGRAVE_TLS", help="Connect by TLS.")] = False
    ca: Annotated[
        Path | None, _option(envvar="MARGRAVE_CA", help="The certificates to trust, as PEM.")
    ] = None
    cert: Annotated[
        Path | None, _option(envvar="MARGRAVE_CERT", help="Your certificate, for mutual TLS.")
    ] = None
    key: Annotated[
        Path | None, _option(envvar="MARGRAVE_KEY", help="That certificate's private key.")
    ] = None
    allow_cleartext_token: Annotated[
        bool,
        _option(
            "--allow-cleartext-token",
            envvar="MARGRAVE_ALLOW_CLEARTEXT_TOKEN",
            help="Send the token to another machine without TLS.",
        ),
    ] = False
    timeout: Annotated[
        float,
        _option(
            envvar="MARGRAVE_TIMEOUT",
            min=0,
            show_default=True,
            help="Seconds to wait for a look-up or a batch of predictions.",
        ),
    ] = DEFAULT_TIMEOUT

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
                yield lambda: stack.enter_context(server.connect(self.timeout))

    def _connect(self, address: str) -> "Client":
        return mg.connect(
            address,
            token=self.token,
            tls=self.tls,
            ca=self.ca,
            cert=self.cert,
            key=self.key,
            allow_cleartext_token=self.allow_cleartext_token,
            timeout=self.timeout,
        )

    def arguments(self) -> list[str]:
        """The options that reach the same models again. The token is left out."""
        return as_arguments(self, "token", "timeout")
