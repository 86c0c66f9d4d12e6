"""The table of gRPC services."""

import grpc

from margrave.v1 import classifier_pb2
from margrave_server.rpc import health, inference, models, predictions, reflection, training
from margrave_server.rpc.lifecycle import Lifecycle
from margrave_server.rpc.metrics import Metrics
from margrave_server.rpc.predictor import Predictor
from margrave_server.rpc.routes import Router
from margrave_server.service.backend import Backend

CLASSIFIER = classifier_pb2.DESCRIPTOR.services_by_name["Classifier"]
SERVICES = (CLASSIFIER, inference.SERVICE, health.SERVICE, reflection.SERVICE)


def handlers(
    router: Router, backend: Backend, metrics: Metrics, lifecycle: Lifecycle
) -> list[grpc.GenericRpcHandler]:
    predictor = Predictor(backend, metrics)
    classifier = (
        predictions.routes(predictor, backend.limits, lifecycle)
        | training.routes(backend, metrics, lifecycle)
        | models.routes(backend, lifecycle)
    )
    names = [service.full_name for service in SERVICES]
    describing = reflection.routes(SERVICES, lifecycle)
    return [
        router.service(CLASSIFIER, classifier),
        router.service(inference.SERVICE, inference.routes(backend, predictor, lifecycle)),
        router.service(health.SERVICE, health.routes(lifecycle, names)),
        router.service(reflection.SERVICE, describing),
        router.service(reflection.SERVICE, describing, reflection.STABLE_NAME),
    ]
