"""What the store keeps when servers die, disks fill up and files rot."""

import random
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import grpc
import numpy as np
import pytest

import margrave as mg
from margrave.v1 import classifier_pb2 as pb
from margrave.v1.classifier_pb2_grpc import ClassifierStub
from margrave.wire.arrays import write_matrix
from margrave.wire.specs import write_spec
from tests.load import eventually
from tests.s3 import moto_server
from tests.servers import running_server

X = np.array([[0.0], [1], [4], [5]])
QUICK = mg.Parzen(sigma=1.0)


def fit_once(stub, label, request_id=""):
    """One try, with no retry, of a version that answers `label` for the row [0]."""
    request = pb.FitRequest(header={"name": "m", "request_id": request_id}, end=True)
    write_spec(request.header.spec, QUICK)
    write_matrix(request.chunk.table.dense, X)
    request.chunk.labels.integers.extend([label, label, -1, -1])
    return list(stub.Fit(iter([request])))[-1].model.version


def test_kill_9_loses_no_acknowledged_version_and_shows_no_partial_one(tmp_path):
    acknowledged, labels, moments = {}, count(), random.Random(0)

    def keep_fitting(address):
        with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError):  # noqa: PT012
            for label in labels:
                acknowledged[fit_once(ClassifierStub(channel), label)] = label

    for _ in range(3):
        with ThreadPoolExecutor(3) as threads, running_server(tmp_path, "--workers", 1) as server:
            before = len(acknowledged)
            fitters = [threads.submit(keep_fitting, server.address) for _ in range(3)]
            eventually(lambda before=before: len(acknowledged) > before)
            time.sleep(moments.uniform(0, 0.2))
            server.process.kill()
            for fitter in fitters:
                fitter.result()

    with mg.local(store=tmp_path) as client:
        versions = [stored.version for stored in client.models("m")]
        answers = {version: client.model(f"m@{version}").predict([[0]])[0] for version in versions}
    assert versions == list(range(1, len(versions) + 1))
    assert acknowledged.items() <= answers.items()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two servers on one folder. The second polls so rarely that it sees only what it asks for."""
    store = tmp_path_factory.mktemp("shared")
    flags = ["--workers", 1, "--cache-bytes", 1]
    with (
        running_server(store, *flags, "--refresh-seconds", 0.05) as first,
        running_server(store, *flags, "--refresh-seconds", 1000) as second,
    ):
        yield store, first, second


def test_two_servers_never_give_out_the_same_version_and_a_retry_makes_one(pair):
    _, *servers = pair
    stubs = [ClassifierStub(grpc.insecure_channel(server.address)) for server in servers]
    with ThreadPoolExecutor(4) as threads:
        versions = list(threads.map(lambda n: fit_once(stubs[n % 2], n), range(20)))
        repeats = set(threads.map(lambda stub: fit_once(stub, 0, "same"), stubs * 2))
    assert sorted(versions) == list(range(1, 21))
    assert repeats == {21}


def test_a_change_is_served_to_its_maker_at_once_and_to_others_soon(pair):
    _, first, second = pair
    with mg.connect([first.address, second.address]) as both, mg.connect(first.address) as other:
        for label in "abc":
            version = both.fit("moved", X, [label, label, "z", "z"], QUICK).version
            both.set_alias("moved", "prod", version)
            model = both.model("moved")
            assert [model.predict([[0]])[0] for _ in range(4)] == [label] * 4
        watched = other.model("moved")
        assert watched.predict([[0]]) == ["c"]
        with mg.connect(second.address) as elsewhere:
            elsewhere.set_alias("moved", "prod", 1)
        eventually(lambda: watched.predict([[0]]) == ["a"])


def test_an_export_follows_a_move_made_through_another_server(pair):
    _, first, second = pair
    with mg.connect(first.address) as mover, mg.connect(second.address) as exporter:
        for version in (1, 2):
            mover.set_alias("sent", "prod", mover.fit("sent", X, [0, 0, 1, 1], QUICK).version)
            assert b"sent@%d" % version in exporter.export_bytes("sent", onnx=True)


def test_a_damaged_file_fails_only_its_version_and_the_cache_keeps_its_budget(pair):
    store, server, _ = pair
    with mg.connect(server.address) as client:
        damaged = client.fit("rot", X, [0, 0, 1, 1], QUICK)
        (file,) = (store / "models/rot/files").iterdir()
        file.write_bytes(file.read_bytes()[:-1])
        whole = [client.fit("rot", X, [n, n, 0, 0], QUICK) for n in (1, 2)]
        with pytest.raises(mg.DamagedModel, match="rot@1"):
            damaged.predict(X)
        assert [model.predict([[0]])[0] for model in whole * 2] == [1, 2, 1, 2]
        assert server.metric("margrave_cache_models") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
def test_a_store_with_no_room_is_a_clear_error_and_keeps_nothing(pair):
    store, server, _ = pair
    rows = np.random.default_rng(0).normal(size=(2000, 100))
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**20, before[1]))
    with mg.connect(server.address) as client:
        try:
            with pytest.raises(mg.LimitExceeded, match="no room"):
                client.fit("full", rows, np.arange(2000) % 2, QUICK)
        finally:
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        assert [path for path in store.rglob("*") if path.stat().st_size >= 2**20] == []
        assert client.fit("full", rows, np.arange(2000) % 2, QUICK).version == 1


def test_while_s3_is_down_loaded_models_answer_and_fits_fail_clearly():
    with (
        moto_server() as (s3, environment),
        running_server("s3://bucket/a", "--refresh-seconds", 0.05, env=environment) as server,
        mg.connect(server.address) as client,
    ):
        client.fit("m", X, [0, 0, 1, 1], QUICK)
        model = client.model("m")
        s3.kill()
        eventually(lambda: server.metric("margrave_store_reachable") == 0)
        assert model.predict(X).tolist() == [0, 0, 1, 1]
        assert model.version == 1
        with pytest.raises(mg.Unavailable, match="store"):
            client.fit("m", X, [0, 0, 1, 1], QUICK)
