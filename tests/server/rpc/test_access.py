import queue
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import grpc
import pytest
import trustme
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

import margrave as mg
from margrave.v1.classifier_pb2 import PredictStreamRequest
from margrave.v1.classifier_pb2_grpc import ClassifierStub
from margrave_server.app.certificates import Certificates
from margrave_server.app.probes import metrics_need_token
from margrave_server.rpc.services import SERVICES
from margrave_server.service.access import Role, Tokens
from margrave_server.settings import NetworkSettings
from tests.load import eventually
from tests.server.rpc.messages import LINE, dial, fit_request, log_lines, predict_request, refused
from tests.servers import running_server

METHODS = {each.name: each for service in SERVICES for each in service.methods}
PATHS = {name: f"/{each.containing_service.full_name}/{name}" for name, each in METHODS.items()}
OPEN = {"Check", "Watch", "List"}
ABOUT_THE_SERVER = {"ServerLive", "ServerReady", "ServerMetadata", "ServerReflectionInfo"}
PREDICTING = {"Predict", "PredictStream", "GetModel", "ListModels", "GetImportance"}
PREDICTING |= {"ModelReady", "ModelMetadata", "ModelInfer"}


def issue_certificates(folder, **dates):
    """Certificates and keys from a new authority. The stranger's come from another."""
    ca = trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.crt")
    for name, issuer in {"server": ca, "caller": ca, "stranger": trustme.CA()}.items():
        issued = issuer.issue_cert("127.0.0.1", **dates)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return issue_certificates(tmp_path_factory.mktemp("pem"))


@pytest.fixture(scope="module")
def guarded(pem):
    """A server with mutual TLS and all the roles, which waits for the model "awaited"."""
    (pem / "tokens").write_bytes(
        b"\xef\xbb\xbfsecret-old\r\n\r\n secret-new \r\nsecret-team name=team-a prefix=a.\n"
    )
    flags = [
        *("--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"),
        *("--tls-client-ca", pem / "ca.crt", "--token-file", pem / "tokens"),
        *("--metrics-token", "secret-metrics", "--preload", "awaited", "--log-level", "debug"),
    ]
    variables = {"MARGRAVE_PREDICT_TOKEN": "secret-predict"}
    with running_server(pem / "store", *flags, env=variables) as server:
        yield server


def credentials(pem, name=None):
    files = ["ca.crt", *([f"{name}.key", f"{name}.crt"] if name else [])]
    return grpc.ssl_channel_credentials(*((pem / file).read_bytes() for file in files))


def connect(server, pem, token):
    files = {"ca": pem / "ca.crt", "cert": pem / "caller.crt", "key": pem / "caller.key"}
    return mg.connect(server.address, token=token, **files)


def about_a_stranger(method):
    """A request that names the missing model "b.stranger" wherever it can."""
    request = GetMessageClass(METHODS[method].input_type)()
    fields = {"name": "b.stranger", "model": "b.stranger", "model_name": "b.stranger"}
    for name, value in (fields | {"version": 1, "end": True}).items():
        with suppress(AttributeError, TypeError):
            setattr(request, name, value)
    match method:
        case "Fit":
            request = fit_request("b.stranger", LINE)
        case "Score":
            request.header.evaluate.model = "b.stranger"
        case "SigmaSweep":
            request.header.hyperplanes.add(model="b.stranger")
        case "PredictStream":
            request.batches.add(model="b.stranger")
    if hasattr(request, "chunk"):
        request.chunk.CopyFrom(fit_request("", LINE).chunk)
    return request.SerializeToString()


def status(channel, method, authorization=None, message=b"\xff"):
    """By default, for a message that is no protobuf, and so can change nothing."""
    headers = [("authorization", authorization)] if authorization else []
    call = channel.stream_stream(PATHS[method])(iter([message]), metadata=headers, timeout=60)
    with suppress(grpc.RpcError):
        list(call)
    assert "secret" not in (call.details() or "")
    return call.code()


@pytest.mark.parametrize(
    ("authorization", "denied", "denial"),
    [
        (None, PATHS.keys() - OPEN, StatusCode.UNAUTHENTICATED),
        ("Bearer ", PATHS.keys() - OPEN, StatusCode.UNAUTHENTICATED),
        ("Bearer secret-wrong", PATHS.keys() - OPEN, StatusCode.UNAUTHENTICATED),
        ("Basic secret-new", PATHS.keys() - OPEN, StatusCode.UNAUTHENTICATED),
        ("Bearer secret-metrics", PATHS.keys() - OPEN, StatusCode.UNAUTHENTICATED),
        ("Bearer secret-old", set(), None),
        ("bearer secret-new", set(), None),
    ],
)
def test_each_token_opens_the_calls_of_its_role(guarded, pem, authorization, denied, denial):
    with dial(guarded.address, credentials(pem, "caller")) as channel:
        statuses = {method: status(channel, method, authorization) for method in PATHS}
    assert statuses == {m: denial if m in denied else StatusCode.INVALID_ARGUMENT for m in PATHS}
    assert log_lines(guarded, method="Predict")
    assert "secret" not in guarded.log


@pytest.mark.parametrize(("token", "allowed"), [("predict", PREDICTING), ("team", set())])
def test_a_token_is_held_to_its_role_and_its_prefix(guarded, pem, token, allowed):
    with dial(guarded.address, credentials(pem, "caller")) as channel:
        denied = {
            method
            for method in PATHS.keys() - OPEN - ABOUT_THE_SERVER
            if status(channel, method, f"Bearer secret-{token}", about_a_stranger(method))
            == StatusCode.PERMISSION_DENIED
        }
    assert PATHS.keys() - OPEN - ABOUT_THE_SERVER - denied == allowed


def test_a_named_token_sees_only_its_own_models_and_is_named_in_the_log(guarded, pem):
    with connect(guarded, pem, "secret-new") as owner, connect(guarded, pem, "secret-team") as team:
        for client, name in ((owner, "b.theirs"), (team, "a.ours")):
            client.fit(name, [[0], [1], [4], [5]], [0, 0, 1, 1], mg.Parzen(sigma=1))
        assert [each.name for each in team.models()] == ["a.ours"]
    assert log_lines(guarded, method="Fit", model="a.ours@1", token="team-a")


def test_mutual_tls_admits_no_other_caller(guarded, pem):
    for other in (None, credentials(pem), credentials(pem, "stranger")):
        with dial(guarded.address, other) as channel:
            assert status(channel, "Check") == StatusCode.UNAVAILABLE


def test_plain_tls_asks_for_no_certificate(pem):
    tls = Certificates(pem / "server.crt", pem / "server.key", None).credentials()
    server = grpc.server(ThreadPoolExecutor(1))
    address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', tls)}"
    server.start()
    try:
        with dial(address, credentials(pem)) as secure, dial(address) as clear:
            assert status(secure, "Check") == StatusCode.UNIMPLEMENTED
            assert status(clear, "Check") == StatusCode.UNAVAILABLE
    finally:
        server.stop(0)


def test_readiness_waits_for_a_preloaded_model_and_needs_no_token(guarded, pem):
    assert [guarded.get(path)[0] for path in ("/livez", "/readyz")] == [200, 503]
    assert log_lines(guarded, level="warning", model="awaited")
    with connect(guarded, pem, "secret-new") as client:
        client.fit("awaited", [[0], [1], [4], [5]], [0, 0, 1, 1], mg.Parzen(sigma=1))
    eventually(lambda: guarded.get("/readyz")[0] == 200)


@pytest.mark.filterwarnings("ignore::margrave.MargraveWarning")
def test_a_predict_token_is_shown_no_cell_of_the_training_rows(guarded, pem):
    table = {"ward": ["psychiatry"] * 4 + ["oncology"] * 4, "dose": ["5 mg", "10 mg"] * 4}
    with connect(guarded, pem, "secret-new") as manager:
        manager.fit("wards", table, [0] * 4 + [1] * 4, mg.Parzen(sigma=1))
        whole = manager.model("wards").info
    assert "oncology" in whole.features[0].categories
    assert whole.warnings
    with connect(guarded, pem, "secret-predict") as caller:
        model = caller.model("wards")
        shown = [(each.name, each.categories) for each in model.info.features]
        assert (shown, model.info.warnings) == ([("ward", ()), ("dose", ())], ())
        assert model.predict(table).tolist() == [0] * 4 + [1] * 4
        with pytest.raises(mg.PermissionDenied, match="densities"):
            model.log_density(table)


@pytest.mark.filterwarnings("ignore::margrave.MargraveWarning")
def test_a_predict_token_cannot_tell_one_persons_value_from_a_new_one(guarded, pem):
    table = {"ward": ["psychiatry", "oncology"] * 20 + ["leprosy"], "age": list(range(41))}
    with connect(guarded, pem, "secret-new") as manager:
        manager.fit("rare", table, [0, 1] * 20 + [1], mg.Parzen(sigma=1))
    with dial(guarded.address, credentials(pem, "caller")) as channel:
        seen, unseen = (
            ClassifierStub(channel).Predict(
                predict_request("rare", [{"ward": ward, "age": 40}], outputs=["OUTPUT_DECISIONS"]),
                metadata=[("authorization", "Bearer secret-predict")],
            )
            for ward in ("leprosy", "cholera")
        )
    assert seen == unseen
    assert seen.unseen_categories == 1


def test_metrics_take_a_token_of_any_role(guarded):
    assert guarded.get("/metrics")[0] == 401
    for token, expected in {"wrong": 401, "metrics": 200, "predict": 200, "team": 401}.items():
        assert guarded.get("/metrics", {"Authorization": f"Bearer secret-{token}"})[0] == expected


@pytest.mark.parametrize(
    ("fields", "needed"),
    [
        ({"token": "a"}, False),
        ({"token": "a", "metrics_host": "0.0.0.0"}, True),
        ({"insecure": True, "metrics_host": "0.0.0.0"}, False),
        ({"insecure": True, "metrics_host": "0.0.0.0", "metrics_token": "a"}, True),
    ],
)
def test_metrics_beyond_loopback_need_a_token(fields, needed):
    settings = NetworkSettings(**fields)
    assert metrics_need_token(settings, Tokens(settings.token_sources)) == needed


@pytest.mark.parametrize("guess", ["#", "#admins", "#old", "old"])
def test_a_comment_in_a_token_file_is_no_token(tmp_path, guess):
    (file := tmp_path / "tokens").write_text("#\n#admins\n# Left in May:\n #old name=bo\nnew\n")
    tokens = Tokens(NetworkSettings(token_file=file).token_sources)
    assert tokens.identify("Bearer new", Role.MANAGE).role is Role.MANAGE
    with pytest.raises(mg.Unauthenticated):
        tokens.identify(f"Bearer {guess}", Role.METRICS)


def test_a_predict_token_alone_leaves_managing_closed():
    with pytest.raises(mg.PermissionDenied):
        Tokens(NetworkSettings(predict_token="a").token_sources).identify(
            "Bearer a", Role.PREDICT
        ).require(Role.MANAGE)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"token": " \n"}, "--token is empty"),
        ({"token": "# secret"}, "without spaces"),
        ({"token": "secret", "predict_token": "secret"}, "another role"),
    ],
)
def test_an_unusable_token_is_refused_and_not_repeated(fields, cause):
    with pytest.raises(mg.InvalidInput, match=cause) as caught:
        Tokens(NetworkSettings(**fields).token_sources)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("key", "ca", "flag"),
    [("caller.key", "ca.crt", "--tls-key"), ("server.key", "server.key", "--tls-client-ca")],
)
def test_unusable_tls_files_are_named(pem, key, ca, flag):
    with pytest.raises(mg.InvalidInput, match=flag):
        Certificates(pem / "server.crt", pem / key, pem / ca)


def test_an_expired_certificate_is_logged(tmp_path, caplog):
    dates = {
        "not_before": datetime(2020, 1, 1, tzinfo=UTC),
        "not_after": datetime(2021, 1, 1, tzinfo=UTC),
    }
    issued = trustme.CA().issue_cert("127.0.0.1", **dates)
    issued.private_key_and_cert_chain_pem.write_to_path(both := tmp_path / "both.pem")
    assert Certificates(both, both, None).expiry == dates["not_after"].timestamp()
    assert "has expired" in caplog.text


def test_sighup_reloads_tokens_and_certificates_and_survives_bad_ones(guarded, pem):
    """It is the last to use the server, whose files it changes."""

    def hang_up(outcome):
        guarded.process.send_signal(signal.SIGHUP)
        eventually(lambda: log_lines(guarded, message=outcome))

    def answer(token):
        with dial(guarded.address, credentials(pem, "caller")) as channel:
            return status(channel, "ListModels", f"Bearer secret-{token}", b"")

    def open_stream(token):
        outbox, headers = queue.SimpleQueue(), [("authorization", f"Bearer secret-{token}")]
        stream = ClassifierStub(channel).PredictStream(iter(outbox.get, None), metadata=headers)
        outbox.put(batch)
        assert next(stream).batches
        return outbox, stream

    with connect(guarded, pem, "secret-old") as client:
        client.fit("streamed", [[0, 0], [5, 0]], [0, 1], mg.Parzen(sigma=1))
    channel = dial(guarded.address, credentials(pem, "caller"))
    batch = PredictStreamRequest(batches=[predict_request("streamed", [[5, 0]])])
    streams = {"UNAUTHENTICATED": open_stream("old"), "PERMISSION_DENIED": open_stream("new")}
    (pem / "tokens").write_text("")
    issue_certificates(pem, not_after=(expiry := datetime(2200, 1, 1, tzinfo=UTC)))
    hang_up("reload failed")
    # The old token holds, and the new certificate does not wait for a usable file of tokens.
    eventually(lambda: answer("old") == StatusCode.OK)
    (pem / "tokens").write_text("secret-renewed\nsecret-new prefix=a.")
    hang_up("reloaded")
    assert [answer("old"), answer("renewed")] == [StatusCode.UNAUTHENTICATED, StatusCode.OK]
    with channel:
        for reason, (outbox, stream) in streams.items():
            outbox.put(batch)
            outbox.put(None)
            with refused(reason):
                list(stream)
    page = guarded.get("/metrics", {"Authorization": "Bearer secret-metrics"})[1]
    assert (
        float(page.partition("\nmargrave_certificate_expiry_timestamp_seconds ")[2].split()[0])
        == expiry.timestamp()
    )
