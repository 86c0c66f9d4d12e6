"""Web pages, tokens and TLS, and stopping."""

import json
import signal
import socket
import ssl
from contextlib import closing

import pytest
import trustme

import margrave as mg
from margrave_server.settings import ServerSettings
from tests.load import eventually
from tests.server.http.requests import Http
from tests.servers import running_server

PREDICT, ROW = "/v1/models/pets:predict", {"rows": [{"kilos": 4, "sound": "purr"}]}


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"origin": "https://page.example", "content_type": "text/plain"}, "cross_origin"),
        ({"origin": "null"}, "cross_origin"),
        ({"origin": "http://localhost:3000"}, "cross_origin"),
        ({"sec_fetch_site": "cross-site"}, "cross_origin"),
        ({"sec_fetch_site": "same-site"}, "cross_origin"),
        ({"host": "rebound.example:8080"}, "host"),
        ({"host": "127.0.0.1.rebound.example"}, "host"),
        ({"host": "localhost.rebound.example"}, "host"),
        ({"host": "[bad"}, "host"),
    ],
)
def test_without_a_token_what_a_web_page_would_send_is_refused(http, headers, code):
    for answer in (http(PREDICT, ROW, **headers), http("/v1/models/pets", **headers)):
        assert (answer.refusal, answer.json["code"]) == ((403, "PERMISSION_DENIED"), code)
        assert "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize(
    "headers", [{"host": "LOCALHOST:8080"}, {"host": "[::1]:8080"}, {"sec_fetch_site": "none"}]
)
def test_programs_and_a_typed_address_are_answered(http, headers):
    assert http("/v1/models/pets", **headers).status == 200


def test_http_is_off_by_default():
    assert ServerSettings().http_port is None


def issue(folder):
    """Writes the server's files from a new authority, and gives that authority."""
    ca = trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return ca


def https(server, trusted, issuer):
    context = ssl.create_default_context(cadata=trusted.cert_pem.bytes().decode())
    if issuer:
        issuer.issue_cert("caller").configure_cert(context)
    return Http(server.http_address, context)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, sdk):
    """A server with mutual TLS and tokens, its folder, and its authority."""
    folder = tmp_path_factory.mktemp("guarded")
    ca, both = issue(folder), folder / "server.pem"
    flags = ["--tls-cert", both, "--tls-key", both, "--tls-client-ca", folder / "ca.pem"]
    flags += [
        "--token=manager",
        "--predict-token=caller\nteam prefix=team.",
        "--metrics-token=scraper",
    ]
    with running_server(folder / "store", "--http-port=0", "--workers=1", *flags) as server:
        with mg.connect(
            server.address, token="manager", ca=folder / "ca.pem", cert=both, key=both
        ) as client:
            client.import_model("pets", sdk.export_bytes("pets"))
        yield server, folder, ca


def test_every_path_but_health_needs_a_token(guarded):
    server, _, ca = guarded
    http = https(server, ca, ca)
    paths = http("/openapi.json", authorization="Bearer caller").json["paths"]
    for path, operations in [*paths.items(), ("/openapi.json", {}), ("/", {})]:
        body = {} if "post" in operations else None
        for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer scraper"}):
            answer = http(path.format(model="pets", name="pets", version=1), body, **headers)
            assert answer.status == (200 if "health" in path else 401), path
    assert answer.headers["www-authenticate"] == "Bearer"


def test_roles_and_prefixes_hold(guarded):
    server, _, ca = guarded
    http = https(server, ca, ca)
    manager, caller, team = (
        {"authorization": f"Bearer {t}"} for t in ("manager", "caller", "team")
    )
    assert http(PREDICT, ROW, host="models.example", **caller).json["labels"] == ["félin"]
    assert http(PREDICT, ROW, **team).refusal == (403, "PERMISSION_DENIED")
    assert http("/v1/models", **team).json["models"] == []
    densities = ROW | {"outputs": ["log_densities"]}
    assert [http(PREDICT, densities, **who).status for who in (manager, caller)] == [200, 403]
    for who, sees in ((manager, True), (caller, False)):
        assert ("purr" in str(http("/v1/models/pets", **who).json)) == sees
        assert ("log_densities" in str(http("/v2/models/pets", **who).json)) == sees


def test_mutual_tls_follows_sighup_and_sigterm_lets_a_request_finish(guarded):
    """It is the last to use the server."""
    server, folder, old = guarded

    def connects(trusted, issuer):
        try:
            return https(server, trusted, issuer)("/v1/health").status == 200
        except OSError:
            return False

    assert [connects(old, issuer) for issuer in (old, None, trustme.CA())] == [True, False, False]
    returning = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    returning.maximum_version, returning.check_hostname = ssl.TLSVersion.TLSv1_2, False
    returning.verify_mode = ssl.CERT_NONE
    old.issue_cert("caller").configure_cert(returning)

    def handshake(session=None):
        plain = socket.create_connection(("127.0.0.1", int(server.http_address.split(":")[1])))
        with returning.wrap_socket(plain, session=session) as secured:
            session = secured.session
            secured.unwrap().close()
        return session

    session = handshake()
    new = issue(folder)
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: connects(new, new))
    assert [connects(new, old), connects(new, None), connects(old, new)] == [False] * 3
    with pytest.raises((ssl.SSLError, ConnectionError)):
        handshake(session)

    body = json.dumps(ROW).encode()
    with closing(https(server, new, new).connect()) as connection:
        headers = {"authorization": "Bearer caller", "content-length": str(len(body))}
        connection.request("POST", PREDICT, body[:5], headers)
        assert connects(new, new)
        server.process.terminate()
        eventually(lambda: not connects(new, new))
        connection.send(body[5:])
        assert json.load(connection.getresponse())["labels"] == ["félin"]
    assert server.process.wait(30) == 0
