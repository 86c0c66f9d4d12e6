"""One server for most of these tests, with small limits, and a collector for its traces."""

import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from margrave.v1.classifier_pb2_grpc import ClassifierStub
from tests.server.rpc.messages import LINE, PETS, dial, fit
from tests.servers import running_server


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.exports = queue.SimpleQueue()

    def Export(self, request, context):
        self.exports.put(request)
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.fixture(scope="session")
def collector():
    collector, server = Collector(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, server)
    collector.endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield collector
    server.stop(0)


@pytest.fixture(scope="session")
def server(tmp_path_factory, collector):
    flags = "--max-rows 20000 --max-bytes 2MiB --max-message-bytes 1MiB --workers 1 --max-queue 1"
    variables = {
        "MARGRAVE_OTLP_ENDPOINT": collector.endpoint,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "OTEL_TRACES_SAMPLER": "parentbased_always_off",
    }
    with running_server(tmp_path_factory.mktemp("store"), *flags.split(), env=variables) as server:
        yield server


@pytest.fixture(scope="session")
def channel(server):
    """Its server has the models "line" and "pets"."""
    with dial(server.address) as channel:
        fit(ClassifierStub(channel), "line", LINE, {"maxMargin": {"kernel": "linear", "c": 1000}})
        fit(ClassifierStub(channel), "pets", PETS, {"parzen": {"sigma": 0.5}})
        yield channel


@pytest.fixture(scope="session")
def stub(channel):
    return ClassifierStub(channel)
