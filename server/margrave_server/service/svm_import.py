"""A model from the numbers of a support vector machine that was fitted elsewhere."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, issparse

from margrave.errors import Malformed
from margrave.results.model import ModelInfo
from margrave.specs import Label, MaxMargin
from margrave_server.features.preparation import affine_preparation
from margrave_server.learn.arrays import Floats, Indices, Rows, as_dense, require_array
from margrave_server.learn.contract import Examples
from margrave_server.learn.explanation.reference import Reference
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.planes import Planes
from margrave_server.learn.voting import own_pairs
from margrave_server.service.limits import Limits
from margrave_server.service.model import Model

# A plane does not say whether its rows were sparse. Past this width, dense rows would be large.
_WIDEST_DENSE_PLANE = 1024


@dataclass(frozen=True, eq=False)
class SvmParameters:
    """svm.proto describes the fields."""

    settings: MaxMargin
    classes: tuple[Label, ...]
    names: tuple[str, ...] | None
    vectors: Rows
    dual_coef: Floats | None
    vector_counts: Indices
    support: Indices
    intercepts: Floats
    offsets: Floats
    divisors: Floats
    first_wins_ties: bool
    rows: int


def model_file_of(svm: SvmParameters, limits: Limits) -> bytes:
    limits.check("classes", len(svm.classes))
    if svm.settings.kernel == "linear" or svm.dual_coef is None:
        functions = max(len(svm.intercepts), svm.vectors.shape[0] * (svm.dual_coef is None))
        limits.check("bytes", 8 * svm.vectors.shape[1] * functions, "bytes of planes")
    try:
        return _model_of(svm).to_file()
    except (ValueError, TypeError) as error:
        raise Malformed(f"the parameters cannot be imported: {error}") from None


def _model_of(svm: SvmParameters) -> Model:
    if len(svm.classes) < 2 or list(svm.classes) != sorted(set(svm.classes)):
        raise ValueError("the classes are not two or more distinct labels in sorted order")
    width = svm.vectors.shape[1]
    require_array("offsets", svm.offsets, np.float64, width)
    require_array("divisors", svm.divisors, np.float64, width)
    if svm.dual_coef is None:
        planes = _planes(svm.vectors.T, svm.intercepts)
        classifier = MaxMarginClassifier(planes, svm.support[:0], np.empty(0), one_vs_rest=True)
        reference, sparse = None, width > _WIDEST_DENSE_PLANE and not svm.offsets.any()
    else:
        classifier, reference = _from_support_vectors(svm, svm.dual_coef)
        sparse = issparse(svm.vectors)
    preparation = affine_preparation(svm.names, svm.offsets, svm.divisors, sparse=sparse)
    info = ModelInfo(
        spec=replace(svm.settings, missing="error"),
        classes=svm.classes,
        rows=svm.rows,
        columns=width,
        named_columns=preparation.named,
        features=preparation.describe(),
    )
    return Model(info, preparation, classifier, reference)


def _from_support_vectors(
    svm: SvmParameters, dual_coef: Floats
) -> tuple[MaxMarginClassifier, Reference]:
    classes, count, spec = len(svm.classes), svm.vectors.shape[0], svm.settings
    require_array("dual_coef", dual_coef, np.float64, classes - 1, count)
    require_array("support", svm.support, np.int64, count)
    counts = svm.vector_counts
    if len(counts) != classes or not count or counts.max() > count or counts.sum() != count:
        raise ValueError("vector_counts does not match the classes and the vectors")
    labels = np.repeat(np.arange(classes), counts)
    cells = np.repeat(np.arange(count), classes - 1), own_pairs(classes)[labels].ravel()
    coefficients = csr_array((dual_coef.T.ravel(), cells), (count, len(svm.intercepts)))
    coefficients.eliminate_zeros()
    surface: Planes | KernelExpansion
    if spec.kernel == "linear":
        surface = _planes(svm.vectors.T @ coefficients, svm.intercepts)
    elif spec.kernel == "precomputed" or not isinstance(spec.gamma, float):
        raise ValueError("the kernel needs a formula and one gamma")
    else:
        kernel = Kernel(spec.kernel, spec.gamma, spec.degree, spec.coef0)
        surface = KernelExpansion(kernel, svm.vectors, coefficients, svm.intercepts)
    order = svm.support.argsort()[: count if classes == 2 else 0]
    classifier = MaxMarginClassifier(
        surface, svm.support[order], dual_coef[0, order], first_wins_ties=svm.first_wins_ties
    )
    examples = Examples(svm.vectors, labels, svm.classes, np.ones(count), svm.support)
    return classifier, Reference.of(examples)


def _planes(normals: Rows, biases: Floats) -> Planes:
    return Planes(np.ascontiguousarray(as_dense(normals)), biases)
