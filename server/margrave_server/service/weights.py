"""A model's coefficients in the input's units, and its support vectors."""

from dataclasses import replace

import numpy as np

from margrave.errors import InvalidInput
from margrave.results.model import Weights
from margrave_server.learn.arrays import Floats, as_dense
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.planes import Planes
from margrave_server.service import jobs
from margrave_server.service.calls import Call
from margrave_server.service.limits import Limits
from margrave_server.service.model import Model
from margrave_server.service.offload import offload


async def weights(call: Call, reference: str) -> tuple[int, Weights]:
    """The version, and its weights."""
    served = await jobs.load(call, reference)
    return served.version, await offload(weights_of, served.model, call.backend.limits)


def weights_of(model: Model, limits: Limits) -> Weights:
    classifier, preparation = model.classifier, model.preparation
    of_two_classes = classifier.weights()
    if (found := _planes(getattr(classifier, "surface", None), limits)) is None:
        if of_two_classes is None:
            raise InvalidInput(
                "only a linear model, or a max-margin one of two classes, has weights"
            )
        return of_two_classes
    columns = preparation.coefficient_names
    coef, intercept = preparation.units.planes_to_input(*found)
    if of_two_classes:
        return replace(of_two_classes, coef=coef[0], intercept=float(intercept[0]), columns=columns)
    is_by_class = getattr(classifier, "one_vs_rest", False)
    pairs = None if is_by_class else np.column_stack(np.triu_indices(classifier.class_count, 1))
    return Weights(coef, intercept, np.empty(0, np.int64), np.empty(0), columns, pairs)


def _planes(surface: object, limits: Limits) -> tuple[Floats, Floats] | None:
    """(functions, d) normals and (functions,) biases in prepared units, if they exist."""
    if isinstance(surface, Planes):
        return surface.normals.T, surface.biases
    if not isinstance(surface, KernelExpansion) or surface.kernel.name != "linear":
        return None
    limits.check("bytes", 8 * surface.width * len(surface.biases), "bytes of coefficients")
    normals = surface.coefficients.T @ surface.centres
    return as_dense(normals), surface.biases
