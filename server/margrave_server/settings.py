"""The server's settings: flags, or MARGRAVE_* variables of the same names."""

import re
from argparse import Action, ArgumentParser
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    CliSettingsSource,
    NoDecode,
    SettingsConfigDict,
    SettingsError,
)

from margrave.addresses import is_loopback
from margrave.defaults import DEFAULT_PORT, default_store
from margrave.errors import InvalidInput
from margrave_server.machine import usable_cpus, usable_memory
from margrave_server.service.access import Role, TokenSource
from margrave_server.service.limits import Limits
from margrave_server.workers.cluster import Cluster

Count = Annotated[int, Field(gt=0, lt=2**31)]
Port = Annotated[int, Field(ge=0, lt=2**16)]
Size = Annotated[ByteSize, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=2e6)]
Host = Annotated[str, AfterValidator(lambda host: host.strip("[]")), Field(min_length=1)]
Level = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]
Names = Annotated[
    list[str],
    NoDecode,
    BeforeValidator(lambda names: _split(names) if isinstance(names, str) else names),
]

_PLACEHOLDERS = {
    "str": "TEXT",
    "int": "N",
    "float": "N",
    "Path": "FILE",
    "SecretStr": "TOKEN",
    "ByteSize": "SIZE",
    "list[str]": "NAME,...",
}


def _split(names: str) -> list[str]:
    """A variable has commas between its names, and pydantic gives repeated flags as JSON."""
    return [name for part in names.split(",") if (name := part.strip(' []"'))]


def _size(count: int) -> Any:
    """Rounded down, since the server must not count on memory that it lacks."""
    return f"{count >> 20}MiB"


class EngineSettings(BaseSettings):
    """What every server has, however it is reached."""

    model_config = SettingsConfigDict(
        env_prefix="MARGRAVE_",
        env_ignore_empty=True,
        frozen=True,
        cli_prog_name="margrave serve",
        cli_kebab_case=True,
        cli_implicit_flags=True,
        cli_hide_none_type=True,
        cli_exit_on_error=False,
    )

    # Whether others may call it, or only the process that started it.
    is_shared: ClassVar[bool] = True

    store: str = Field(
        str(default_store()),
        min_length=1,
        description="A folder, or a URL such as s3://bucket/path",
    )
    refresh_seconds: Seconds = Field(
        1.0, description="How soon a change made through another replica is served"
    )
    cache_bytes: Size | None = Field(
        None, description="Memory for loaded models; by default 1GiB or a quarter of all, if less"
    )
    memory_bytes: Size = Field(
        _size(usable_memory()), description="Memory for the whole server and its workers"
    )
    threads: Count = Field(usable_cpus(), description="Threads for one computation")
    workers: Count = Field(2, description="Fits, scores and sweeps that run at once")

    max_bytes: Size = Field(_size(Limits.bytes), description="The largest upload or model file")
    max_message_bytes: Size = Field(
        _size(Limits.message_bytes), lt=2**31, description="The largest single message"
    )
    max_rows: Count = Field(Limits.rows, description="Rows in one upload or prediction")
    max_columns: Count = Field(Limits.columns, description="Columns in a table")
    max_classes: Count = Field(Limits.classes, description="Classes in a model")
    max_sigmas: Count = Field(Limits.sigmas, description="Widths in one sweep")
    max_search_size: Count = Field(Limits.search_size, description="Settings in one search")
    max_folds: Count = Field(Limits.folds, description="Folds in a cross-validation")
    max_queue: int = Field(Limits.queue, ge=0, description="Jobs that may wait for a worker")
    max_job_seconds: Seconds = Field(
        Limits.job_seconds, description="The longest that an upload, and then its job, may take"
    )

    dask_scheduler: str | None = Field(None, description="Spread training over this Dask cluster")
    dask_ca: FilePath | None = Field(None, description="The CA of the Dask cluster, as PEM")
    dask_cert: FilePath | None = Field(None, description="The certificate to show to Dask")
    dask_key: FilePath | None = Field(None, description="That certificate's private key")

    @property
    def cache_limit(self) -> int:
        return self.cache_bytes or min(2**30, self.memory_bytes // 4)

    @property
    def cluster(self) -> Cluster | None:
        tls = self.dask_ca, self.dask_cert, self.dask_key
        return Cluster(self.dask_scheduler, *tls) if self.dask_scheduler else None

    @property
    def limits(self) -> Limits:
        return Limits(**{each.name: getattr(self, f"max_{each.name}") for each in fields(Limits)})


class EmbeddedSettings(EngineSettings):
    """The private server behind margrave.local(). It ends when its standard input closes."""

    embedded: bool = Field(False, description="Run as a child of the SDK")
    socket: Path = Field(description="The Unix socket to listen on")
    is_shared: ClassVar[bool] = False
    shutdown_seconds: ClassVar[float] = 0.5


class NetworkSettings(BaseSettings):
    """Where a server listens, and who may call it."""

    host: Host = Field(
        "127.0.0.1", description="Beyond loopback it needs a token, mutual TLS or --insecure"
    )
    port: Port = Field(DEFAULT_PORT, description="The gRPC port; 0 picks a free one")
    http_port: Port | None = Field(None, description="Also serve predictions as JSON on this port")
    metrics_host: Host = Field(
        "127.0.0.1", description="Beyond loopback it needs a token or --insecure"
    )
    metrics_port: Port = Field(
        9464, description="The HTTP port of /metrics, /livez and /readyz; 0 picks a free one"
    )
    token: SecretStr | None = Field(None, description="A bearer token for every call")
    token_file: FilePath | None = Field(None, description="A file of such tokens, one on a line")
    predict_token: SecretStr | None = Field(
        None, description="A bearer token that can only predict, describe and list"
    )
    predict_token_file: FilePath | None = Field(None, description="A file of such tokens")
    metrics_token: SecretStr | None = Field(None, description="A bearer token for /metrics alone")
    metrics_token_file: FilePath | None = Field(None, description="A file of such tokens")
    tls_cert: FilePath | None = Field(None, description="Serve TLS with this PEM certificate chain")
    tls_key: FilePath | None = Field(None, description="That certificate's private key")
    tls_client_ca: FilePath | None = Field(
        None, description="Mutual TLS: admit only callers with a certificate from this CA"
    )
    insecure: bool = Field(False, description="Let anyone on the network read and change models")

    @property
    def token_sources(self) -> list[TokenSource]:
        sources = []
        for flag, role, token, file in (
            ("--token", Role.MANAGE, self.token, self.token_file),
            ("--predict-token", Role.PREDICT, self.predict_token, self.predict_token_file),
            ("--metrics-token", Role.METRICS, self.metrics_token, self.metrics_token_file),
        ):
            if token is not None:
                sources.append(TokenSource(flag, role, token.get_secret_value()))
            if file:
                sources.append(TokenSource(f"{flag}-file", role, file))
        return sources

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        roles = {source.role for source in self.token_sources}
        has_token = roles - {Role.METRICS}
        if not (self.insecure or is_loopback(self.host) or has_token or self.tls_client_ca):
            raise ValueError(
                f"--host {self.host!r} would let anyone on the network read and change models; "
                "give --token-file, --token or --tls-client-ca, or else --insecure"
            )
        if not (self.insecure or is_loopback(self.metrics_host) or roles or self.tls_client_ca):
            raise ValueError(
                f"--metrics-host {self.metrics_host!r} would show model names and traffic to "
                "anyone on the network; give --metrics-token-file or a token, or else --insecure"
            )
        return self


class ServerSettings(EngineSettings, NetworkSettings):
    """Serve classifiers over gRPC. Each flag is also a variable: --port is MARGRAVE_PORT."""

    model_config = EngineSettings.model_config

    processes: int = Field(
        1, ge=1, le=256, description="Processes that serve the port, for more small calls (Linux)"
    )
    preload: Names = Field([], description="Models to load before the server reports ready")
    log_level: Level = Field("info", description="debug also logs every prediction")
    otlp_endpoint: str | None = Field(
        None, description="Send traces to this OTLP/gRPC collector, such as http://localhost:4317"
    )
    shutdown_seconds: float = Field(
        20.0, ge=0, le=2e6, description="How long running predictions may go on after SIGTERM"
    )
    connection_age_seconds: Seconds = Field(
        300.0, description="Ask callers to reconnect this often, so that they find new replicas"
    )


Settings = ServerSettings | EmbeddedSettings


def _add_flag(parser: ArgumentParser, *names: str, **details: Any) -> Action:
    """Help in a user's words, where pydantic's would have Python's."""
    if "metavar" in details:
        details["metavar"] = _PLACEHOLDERS.get(details["metavar"], details["metavar"])
    details["help"] = re.sub(r" \(default: (null|False|\[\])\)", "", details["help"])
    return parser.add_argument(*names, **details)


def read_settings(arguments: list[str]) -> Settings:
    """Raises InvalidInput, with a message that repeats no value, since one may be a token."""
    kind = EmbeddedSettings if "--embedded" in arguments else ServerSettings
    try:
        flags: CliSettingsSource[Any] = CliSettingsSource(kind, add_argument_method=_add_flag)
        flags.root_parser.usage = "%(prog)s [flags]"
        # mypy sees only the fields, and not the arguments that every settings class takes.
        return kind(_cli_settings_source=flags(args=arguments))  # type: ignore[call-arg]
    except SettingsError as error:
        problem = str(error).removeprefix("error parsing CLI: ")
        problem = re.sub(r"(unrecognized arguments: [^ =]*).*", r"\1", problem)
        raise InvalidInput(f"{problem}; see margrave serve --help") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["loc"]:
            name = str(first["loc"][0])
            problem = f"--{name.replace('_', '-')} (MARGRAVE_{name.upper()}): {problem}"
        raise InvalidInput(problem) from None
