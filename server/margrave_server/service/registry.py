"""The calls that describe, list, release, delete, export and import stored models.

A change returns the name's new revision, which a caller can demand of any replica.
"""

import asyncio
import re
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from functools import partial

from margrave.errors import DamagedModel, InUse, InvalidInput, Malformed, NewerFormat, NotFound
from margrave.results.model import Change, ModelInfo, ModelVersion
from margrave_server.service.access import Role
from margrave_server.service.calls import Call
from margrave_server.service.catalog import Catalog, check_request_id
from margrave_server.service.jobs import load
from margrave_server.service.model import read_model
from margrave_server.service.model_cache import Served
from margrave_server.service.offload import offload
from margrave_server.service.releases import check_compatible, list_changes, list_version
from margrave_server.store.entries import Stored
from margrave_server.store.history import History
from margrave_server.store.names import split_reference

_DEFAULT_PAGE, _LARGEST_PAGE = 100, 1000
# On an object store, each name of a listing costs a round trip.
_NAMES_AT_ONCE = 8


async def describe(call: Call, reference: str) -> ModelInfo:
    call.require(Role.PREDICT, reference)
    info = await call.backend.catalog.describe(reference)
    call.model, call.version = info.name, info.version
    return info if call.caller.role is Role.MANAGE else await offload(_without_cells, info)


async def page(call: Call, name: str, size: int, token: str) -> tuple[list[ModelVersion], str]:
    """Versions in order, and the next page's token: "name@version" of this page's last."""
    call.require(Role.PREDICT, name or None)
    catalog, size, last = call.backend.catalog, _page_size(size), _read_token(token)
    found: list[tuple[History, Stored]] = []
    names = [name] if name else await asyncio.to_thread(catalog.store.names)
    names = [each for each in names if each.startswith(call.caller.prefix)]
    for start in range(bisect_left(names, last[0]), len(names), _NAMES_AT_ONCE):
        group = names[start : start + _NAMES_AT_ONCE]
        found += [
            (history, stored)
            for history in await asyncio.gather(*map(catalog.histories.fresh, group))
            for stored in history.versions.values()
            if (history.name, stored.version) > last
        ]
        if len(found) > size:
            break
    listed = await offload(lambda: [list_version(*each) for each in found[:size]])
    if call.caller.role is not Role.MANAGE:
        listed = [replace(each, source="", digest="") for each in listed]
    return listed, f"{listed[-1].name}@{listed[-1].version}" if len(found) > size else ""


async def history(call: Call, name: str, size: int, token: str) -> tuple[list[Change], str]:
    """Oldest first, and the next page's token, which has the number given so far."""
    start = _read_token(token)[1]
    end = start + _page_size(size)
    changes = await offload(list_changes, await _existing(call, name))
    return changes[start:end], f"{name}@{end}" if end < len(changes) else ""


async def export(call: Call, reference: str) -> tuple[int, bytes]:
    """The version, and its file, which is checked first."""
    history = await _existing(call, reference)
    stored = history.select(split_reference(reference)[1])
    call.version = stored.version
    file, _ = await asyncio.to_thread(call.backend.catalog.read, history.name, stored)
    return stored.version, file


async def export_onnx(call: Call, reference: str) -> tuple[int, bytes]:
    """The version, and its ONNX file."""
    served = await load(call, reference)
    return served.version, await asyncio.to_thread(_to_onnx, served)


async def import_(call: Call, name: str, file: bytes, request_id: str) -> tuple[ModelInfo, int]:
    catalog, limits = _manage(call, name), call.backend.limits
    if not (stored := await catalog.already_stored(name, request_id)):
        try:
            info = (await asyncio.to_thread(read_model, file)).info
        except (Malformed, NewerFormat) as error:
            raise type(error)(f"the file cannot be imported: {error}") from None
        limits.check("columns", info.columns)
        limits.check("classes", len(info.classes))
        stored = await catalog.add(name, info, file, request_id, call.caller.name, imported=True)
    call.version = stored[0].version
    return stored


async def set_alias(call: Call, name: str, alias: str, version: int | None, *, force: bool) -> int:
    """Point an alias at a version, or with None remove it."""
    catalog = _manage(call, name)
    check = partial(_check_move, catalog, name, alias, force)
    history = await asyncio.to_thread(
        catalog.store.set_alias,
        catalog.histories.known(name),
        alias,
        version,
        call.caller.name,
        check,
    )
    call.model = f"{name}@{alias}"
    return catalog.histories.learn(history).revision


async def roll_back(
    call: Call, name: str, alias: str, request_id: str, *, force: bool
) -> tuple[int, int]:
    """The version that the alias now names, and the revision."""
    catalog = _manage(call, name)
    check_request_id(request_id)
    known, check = catalog.histories.known(name), partial(_check_move, catalog, name, alias, force)
    history, call.version = await asyncio.to_thread(
        catalog.store.roll_back, known, alias, request_id, call.caller.name, check
    )
    return call.version, catalog.histories.learn(history).revision


async def delete(call: Call, name: str, version: int) -> int:
    catalog, call.version = _manage(call, name), version
    history, stored = await asyncio.to_thread(
        catalog.store.delete, catalog.histories.known(name), version, call.caller.name
    )
    catalog.cache.drop(stored.file)
    return catalog.histories.learn(history).revision


async def prune(call: Call, name: str, keep: int, *, dry_run: bool) -> tuple[list[int], int]:
    """Delete all but the newest `keep` and the aliased. Returns those, and the revision."""
    history = await _existing(call, name)
    if keep < 1:
        raise InvalidInput("keep at least one version; to remove the last, delete it")
    if history.uncertain_aliases:
        raise history.unreadable_error()
    pruned, revision = [], history.revision
    for version in sorted(set(sorted(history.versions)[:-keep]) - {*history.aliases.values()}):
        # Meanwhile another caller may have given it an alias, or deleted it.
        with suppress(InUse, NotFound):
            if not dry_run:
                revision = await delete(call, name, version)
            pruned.append(version)
    return pruned, revision


def _check_move(
    catalog: Catalog, name: str, alias: str, force: bool, old: Stored | None, new: Stored
) -> None:
    """The file is read even if the model is loaded, since other servers will have to."""
    info = replace(catalog.read(name, new)[1].info, version=new.version)
    if old and old.version != new.version and not force:
        # To move off a version that cannot load breaks nothing.
        with suppress(DamagedModel, NewerFormat):
            check_compatible(catalog.read(name, old)[1].info, info, f"{name}@{alias}")


def _to_onnx(served: Served) -> bytes:
    # Most servers never need the onnx package, which is slow to import.
    from margrave_server.service.onnx_export import to_onnx

    return to_onnx(served.model, f"{served.name}@{served.version}")


def _manage(call: Call, reference: str) -> Catalog:
    call.require(Role.MANAGE, reference)
    call.model = split_reference(reference)[0]
    return call.backend.catalog


async def _existing(call: Call, reference: str) -> History:
    """The name's latest history, for a caller that may manage it."""
    if not (history := await _manage(call, reference).histories.fresh(call.model)).revision:
        raise NotFound(f"there is no model named {call.model!r}")
    return history


def _without_cells(info: ModelInfo) -> ModelInfo:
    """Categories and warnings quote the training rows, and a digest confirms a guess of them."""
    held_out = info.cross_validation and replace(info.cross_validation, warnings=())
    features = tuple(replace(feature, categories=()) for feature in info.features)
    return replace(
        info, features=features, cross_validation=held_out, warnings=(), source="", digest=""
    )


def _page_size(size: int) -> int:
    if size < 0:
        raise InvalidInput("the page size cannot be negative")
    return min(size or _DEFAULT_PAGE, _LARGEST_PAGE)


def _read_token(token: str) -> tuple[str, int]:
    name, _, number = token.partition("@")
    if token and not re.fullmatch("[0-9]{1,18}", number):
        raise InvalidInput("the page token is not one that a listing gave")
    return name, int(number or 0)
