"""What a name's log shows of its versions and changes, and which releases would break callers."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from margrave.errors import IncompatibleVersion, NewerFormat
from margrave.results.model import Change, ModelInfo, ModelVersion
from margrave.spelling import name_key
from margrave.wording import listed, shown
from margrave_server.service.model_file.container import from_text, to_text
from margrave_server.service.model_file.specs import SPEC
from margrave_server.store.entries import Aliased, Damaged, Deleted, Newer, Stored
from margrave_server.store.history import History

# A page of 1,000 versions must stay within the 4 MiB that a gRPC client accepts.
_LONGEST_SPEC, _LONGEST_TEXT = 2048, 255
# Kinds of column that take any cell, so a column may become one of them unnoticed.
_TAKE_ANY_CELL = ("category", "text")
_LABEL_TYPES = {bool: "truth values", int: "integers", float: "real numbers", str: "text"}


def summarise(info: ModelInfo) -> dict[str, Any]:
    """What the log keeps of a version, so that a listing reads no model file."""
    held_out, spec = info.cross_validation, SPEC.dump(info.spec)
    if len(text := to_text(spec)) > _LONGEST_SPEC and "feature_weights" in spec:
        text = to_text(spec | {"feature_weights": None})
    return {
        "rows": info.rows,
        "spec": text if len(text) <= _LONGEST_SPEC else "",
        "accuracy": held_out and held_out.accuracy,
        "auc": held_out and held_out.auc,
        "source": info.source[:_LONGEST_TEXT],
        "digest": info.digest[:_LONGEST_TEXT],
    }


def list_version(history: History, stored: Stored) -> ModelVersion:
    """Format 1 kept no summary, so its versions show none."""
    summary, spec = stored.summary, None
    with suppress(NewerFormat, ValueError):
        spec = SPEC.load(from_text(summary.get("spec", "")), "spec")
    return ModelVersion(
        history.name,
        stored.version,
        history.aliases_of(stored.version),
        stored.kind,
        stored.created,
        stored.size,
        rows=summary.get("rows", 0),
        spec=spec,
        held_out_accuracy=summary.get("accuracy"),
        held_out_auc=summary.get("auc"),
        source=summary.get("source", ""),
        digest=summary.get("digest", ""),
    )


def list_changes(history: History) -> list[Change]:
    changes, named = [], dict[str, int]()
    for entry in history.entries:
        if isinstance(entry, Damaged | Newer):
            changes.append(Change(action="damaged" if isinstance(entry, Damaged) else "unknown"))
            continue
        change = Change(
            action="", version=entry.version or 0, time=entry.created, actor=entry.actor
        )
        match entry:
            case Stored(summary=summary):
                action = "import" if entry.imported else "fit"
                source, digest = summary.get("source", ""), summary.get("digest", "")
                changes.append(replace(change, action=action, source=source, digest=digest))
            case Aliased(alias=alias, version=int(version)):
                named[alias] = version
                action = "rollback" if entry.rollback else "set_alias"
                changes.append(replace(change, action=action, alias=alias))
            case Aliased(alias=alias):
                version = named.get(alias, 0)
                changes.append(replace(change, action="remove_alias", alias=alias, version=version))
            case Deleted():
                changes.append(replace(change, action="delete"))
    return changes


def check_compatible(old: ModelInfo, new: ModelInfo, reference: str) -> None:
    """Refuse `new` if a request that `old` answers could fail, or get another type of label."""
    if breach := _other_columns(old, new) or _other_labels(old, new):
        raise IncompatibleVersion(
            f"moving {reference} to version {new.version} would break its callers: {breach}",
            code="breaking_release",
            setting="force=True",
        )


def _other_columns(old: ModelInfo, new: ModelInfo) -> str:
    if old.named_columns and not new.named_columns:
        return "it takes columns by position, not by name"
    if not old.named_columns and old.columns != new.columns:
        return f"it takes {new.columns:,} columns, not {old.columns:,}"
    sent = {name_key(feature.name): feature.kind for feature in old.features}
    lacking, retyped = [], []
    for name, key, kind in _needs(old, new):
        was = sent.get(key, "ignored" if old.named_columns else "number")
        if was == "ignored":
            lacking.append(shown(name))
        elif was != kind and kind not in _TAKE_ANY_CELL:
            retyped.append(f"{shown(name)} as a {kind}, not as a {was}")
    if lacking:
        return f"it also needs the column{'s' * (len(lacking) > 1)} {listed(lacking)}"
    if retyped:
        return f"it reads the column {retyped[0]}"
    if old.named_columns and old.columns == new.columns:
        # Rows without names would still be accepted, and so get wrong answers with no error.
        for was_there, feature in zip(old.features, new.features, strict=True):
            if feature.kind != "ignored" and name_key(was_there.name) != name_key(feature.name):
                return (
                    f"rows that are sent without names would have {shown(was_there.name)} read as "
                    f"{shown(feature.name)}"
                )
    return ""


def _needs(old: ModelInfo, new: ModelInfo) -> list[tuple[str, str, str]]:
    """Of each column that `new` reads: its name, the key that `old` knows it by, and its kind."""
    features = [(feature.name, feature.kind) for feature in new.features]
    if not new.named_columns:
        # Such a model describes only the columns that are not plain numbers.
        features = list(({each.name: "number" for each in old.features} | dict(features)).items())
    by_position = new.named_columns and not old.named_columns
    return [
        (name, str(position) if by_position else name_key(name), kind)
        for position, (name, kind) in enumerate(features)
        if kind != "ignored"
    ]


def _other_labels(old: ModelInfo, new: ModelInfo) -> str:
    before, now = (_LABEL_TYPES[type(info.classes[0])] for info in (old, new))
    return f"its labels are {now}, not {before}" if now != before else ""
