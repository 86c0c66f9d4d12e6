"""The stored max-margin classifier, its decision surfaces and its solver's report."""

import numpy as np
from scipy.sparse import csr_array

from margrave.results.model import SolverReport
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.approximate.cells import Cells
from margrave_server.learn.max_margin.approximate.partition import Partition
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.planes import Planes
from margrave_server.service.model_file.codecs import Many, OneOf, Record
from margrave_server.service.model_file.container import Tree

_EXPANSION = Record(
    KernelExpansion,
    kernel=Record(Kernel, name=str, gamma=float, degree=int, coef0=float),
    centres=np.ndarray | csr_array,
    coefficients=csr_array,
    biases=np.ndarray,
)

SURFACE = OneOf(
    planes=Record(Planes, normals=np.ndarray, biases=np.ndarray),
    kernel_expansion=_EXPANSION,
    cells=Record(
        Cells,
        partitions=Many(
            Record(Partition, normals=csr_array, offsets=np.ndarray, children=np.ndarray)
        ),
        expansions=Many(Many(_EXPANSION)),
        biases=np.ndarray,
    ),
)

CLASSIFIER = Record(
    MaxMarginClassifier,
    surface=SURFACE,
    support=np.ndarray,
    dual_coef=np.ndarray,
    inverse_temperature=float | None,
    one_vs_rest=bool,
    column_scales=np.ndarray | None,
    threshold_log_odds=float,
    first_wins_ties=bool,
)

SOLVER_REPORT = Record(
    SolverReport,
    method=str,
    converged=bool,
    objective=float,
    duality_gap=float | None,
    kkt_violation=float,
    margin=float | None,
    rounds=int,
    support_vectors=int,
    seconds=float,
)


def from_format_1(classifier: Tree) -> Tree:
    return {
        "surface": surface_from_format_1(classifier["surface"]),
        "support": classifier["support"],
        "dual_coef": classifier["dual_coef"],
        "inverse_temperature": classifier["sharpness"],
        "one_vs_rest": False,
        "column_scales": None,
        "threshold_log_odds": 0.0,
        "first_wins_ties": False,
    }


def surface_from_format_1(surface: Tree) -> Tree:
    return {"type": "planes" if "normals" in surface else "kernel_expansion", **surface}
