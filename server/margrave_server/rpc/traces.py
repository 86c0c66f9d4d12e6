"""One OpenTelemetry span for each call. This loads only when a collector is configured."""

from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from grpc import StatusCode
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from margrave_server.rpc.call import Call

# A collector that is down delays the server's exit by about this long.
_EXPORT_SECONDS = 2


class Traces:
    """The standard OTEL_* variables set the sampler, the headers and the resource."""

    def __init__(self, endpoint: str) -> None:
        named = Resource.create({"service.name": "margrave"})
        provider = TracerProvider(resource=named.merge(OTELResourceDetector().detect()))
        exporter = OTLPSpanExporter(endpoint, timeout=_EXPORT_SECONDS)
        provider.add_span_processor(BatchSpanProcessor(exporter))
        self.close = provider.shutdown
        self._tracer = provider.get_tracer("margrave")
        self._propagator = TraceContextTextMapPropagator()

    def start(self, method: MethodDescriptor, call: Call[Any]) -> trace.Span:
        service = method.containing_service.full_name
        return self._tracer.start_span(
            f"{service}/{method.name}",
            self._propagator.extract(call.headers),
            trace.SpanKind.SERVER,
            {"rpc.system": "grpc", "rpc.service": service, "rpc.method": method.name},
        )

    def end(self, span: trace.Span, call: Call[Any], code: StatusCode, *, is_fault: bool) -> None:
        span.set_attribute("rpc.grpc.status_code", code.value[0])
        span.set_attribute("margrave.request_id", call.request_id)
        if call.model:
            span.set_attribute("margrave.model", call.model)
        if is_fault:
            span.set_status(trace.StatusCode.ERROR, code.name)
        span.end()
