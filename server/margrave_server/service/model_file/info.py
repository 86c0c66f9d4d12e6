"""The stored description of a model. What it says of the columns comes from the preparation."""

from margrave_server.service.model_file import evaluation, max_margin, notices, specs
from margrave_server.service.model_file.codecs import Many, Maybe, Record
from margrave_server.service.model_file.container import Tree

INFO = Record(
    dict,
    spec=specs.SPEC,
    classes=tuple[bool | int | float | str, ...],
    rows=int,
    solver=Maybe(max_margin.SOLVER_REPORT),
    trials=Many(evaluation.TRIAL),
    cross_validation=Maybe(evaluation.EVALUATION),
    warnings=notices.NOTICES,
    notes=dict[str, str],
    source=str,
    digest=str,
)


def from_format_1(info: Tree, kind: str) -> Tree:
    held_out = info["cross_validation"]
    return {
        "spec": specs.from_format_1(info["spec"], kind),
        "classes": info["classes"],
        "rows": info["rows"],
        "solver": info["solver"],
        "trials": [evaluation.trial_from_format_1(trial) for trial in info["trials"]],
        "cross_validation": held_out and evaluation.from_format_1(held_out),
        "warnings": notices.from_format_1(info["warnings"]),
        "notes": info["notes"],
        "source": "",
        "digest": "",
    }
