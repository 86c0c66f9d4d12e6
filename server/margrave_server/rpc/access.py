"""Who may do what: bearer tokens, their roles, and TLS."""

import hashlib
import ssl
from enum import IntEnum
from pathlib import Path

import grpc
from pydantic import SecretStr

from margrave.errors import InvalidInput, PermissionDenied, Unauthenticated
from margrave_server.settings import NetworkSettings


class Role(IntEnum):
    """Each may do all that those before it may."""

    ANYONE = 0
    METRICS = 1
    PREDICT = 2
    MANAGE = 3


class Tokens:
    """Tokens are looked up by their digests, so the time taken says nothing about them."""

    def __init__(self, settings: NetworkSettings | None = None) -> None:
        self._roles: dict[bytes, Role] = {}
        if settings:
            self._add("--token", Role.MANAGE, settings.token, settings.token_file)
            self._add(
                "--predict-token", Role.PREDICT, settings.predict_token, settings.predict_token_file
            )
            self._add(
                "--metrics-token", Role.METRICS, settings.metrics_token, settings.metrics_token_file
            )

    @property
    def roles(self) -> set[Role]:
        return set(self._roles.values())

    def check(self, authorization: str, needed: Role) -> Role:
        """The role of the token, which must be at least `needed`."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("this server needs a token: send 'authorization: Bearer TOKEN'")
        role = self._roles.get(_digest(token.strip()), Role.ANYONE)
        if role < min(needed, Role.PREDICT):
            raise Unauthenticated("the token is not one that this server accepts")
        if role < needed:
            raise PermissionDenied("this token may only predict, describe and list models")
        return role

    def _add(self, flag: str, role: Role, given: SecretStr | None, file: Path | None) -> None:
        sources = {} if given is None else {flag: given.get_secret_value()}
        if file:
            sources[f"{flag}-file"] = _read(file).decode("utf-8-sig", errors="replace")
        for source, text in sources.items():
            tokens = [line.strip() for line in text.splitlines() if line.strip()]
            if not tokens:
                raise InvalidInput(f"{source} is empty")
            for token in tokens:
                if not (token.isascii() and token.isprintable()) or " " in token:
                    raise InvalidInput(f"{source}: a token is printable ASCII, without spaces")
                if self._roles.setdefault(_digest(token), role) != role:
                    raise InvalidInput(f"{source} repeats a token of another role")


def server_credentials(settings: NetworkSettings) -> grpc.ServerCredentials | None:
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert and key):
        return None
    # gRPC would report a bad file only as a port that cannot be bound.
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        problem = "--tls-cert and --tls-key must be a PEM certificate and its unencrypted key"
        trial.load_cert_chain(cert, key, password="")
        if client_ca:
            problem = "--tls-client-ca must hold PEM certificates"
            trial.load_verify_locations(client_ca)
    except OSError as error:
        raise InvalidInput(f"{problem}: {error.strerror}") from None
    return grpc.ssl_server_credentials(
        [(_read(key), _read(cert))],
        root_certificates=_read(client_ca) if client_ca else None,
        require_client_auth=bool(client_ca),
    )


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{str(path)!r} cannot be read: {error.strerror}") from None
