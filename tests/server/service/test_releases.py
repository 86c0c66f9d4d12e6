"""History, rollback, pruning, the listing and unsafe alias moves, through a real server."""

import os
from datetime import UTC, datetime

import numba
import numpy as np
import pytest
from scipy.sparse import random_array

import margrave as mg
from margrave_server.service.footprint import Footprint
from tests.load import eventually
from tests.servers import running_server

TABLE = {"mass": [0.5, 1.5, 4.5, 5.5] * 3, "wing": [1.5, 0.5, 3.5, 7.5] * 3}
Y = ["a", "a", "b", "b"] * 3
QUICK = mg.Parzen(sigma=1.0)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    store = tmp_path_factory.mktemp("releases")
    (store / "models/crashed/files").mkdir(parents=True)
    for name in ("a.margrave", "a.orphan"):
        (file := store / "models/crashed/files" / name).touch()
        os.utime(file, (0, 0))
    (tokens := store / "tokens").write_text("s3cret name=ada\nother name=ci\n")
    flags = ["--workers", 1, "--token-file", tokens, "--cache-bytes", "24MiB"]
    with running_server(store, *flags) as server:
        yield store, server


@pytest.fixture(scope="module")
def ada(served):
    with mg.connect(served[1].address, token="s3cret") as client:
        yield client


def test_history_says_who_changed_what_and_when(served, ada):
    began = datetime.now(UTC).replace(microsecond=0)
    ada.fit("story", TABLE, Y, QUICK, source="birds.csv")
    with mg.connect(served[1].address, token="other") as ci:
        ci.fit("story", TABLE, Y, mg.Parzen(sigma=2.0))
        ci.fit("story", TABLE, Y[::-1], QUICK)
        ci.set_alias("story", "prod", 1), ci.set_alias("story", "prod", 2)
    ada.rollback("story", "prod"), ada.remove_alias("story", "prod"), ada.delete_model("story", 2)
    ada.import_model("story", ada.export_bytes("story@1"))
    changes = ada.history("story")
    assert [(each.action, each.version, each.alias, each.actor) for each in changes] == [
        ("fit", 1, "", "ada"),
        ("fit", 2, "", "ci"),
        ("fit", 3, "", "ci"),
        ("set_alias", 1, "prod", "ci"),
        ("set_alias", 2, "prod", "ci"),
        ("rollback", 1, "prod", "ada"),
        ("remove_alias", 1, "prod", "ada"),
        ("delete", 2, "", "ada"),
        ("import", 4, "", "ada"),
    ]
    assert all(began <= datetime.fromisoformat(each.time) <= datetime.now(UTC) for each in changes)
    assert changes[0].source == changes[-1].source == "birds.csv"
    assert changes[0].digest == changes[1].digest == changes[-1].digest != changes[2].digest
    with pytest.raises(mg.NotFound):
        ada.history("no-story")


def test_each_rollback_goes_further_back_and_never_to_what_was_rolled_back(ada):
    for _ in range(4):
        ada.fit("back", TABLE, Y, QUICK)
    for version in (1, 2, 2, 3):
        ada.set_alias("back", "prod", version)
    assert ada.rollback("back", "prod") == 2 == ada.model("back").version
    ada.set_alias("back", "prod", 4), ada.remove_alias("back", "prod")
    assert [ada.rollback("back", "prod") for _ in range(3)] == [4, 2, 1]
    with pytest.raises(mg.NotFound, match="no earlier version"):
        ada.rollback("back", "prod")
    ada.set_alias("back", "prod", 3), ada.delete_model("back", 1)
    with pytest.raises(mg.NotFound, match="has been deleted"):
        ada.rollback("back", "prod")


def test_pruning_spares_the_newest_and_the_aliased(ada):
    for _ in range(5):
        ada.fit("prune", TABLE, Y, QUICK)
    ada.set_alias("prune", "canary", 2)
    assert list(ada.prune("prune", 2, dry_run=True)) == [1, 3] == list(ada.prune("prune", 2))
    assert [each.version for each in ada.models("prune")] == [2, 4, 5]
    with pytest.raises(mg.InvalidInput, match="at least one"):
        ada.prune("prune", 0)


def test_a_listing_tells_versions_apart(ada):
    spec = mg.MaxMargin("linear", C=np.inf, class_weight={"a": 2})
    info = ada.fit("listed", TABLE, Y, spec, folds=2).info
    (listed,) = ada.models("listed")
    assert (listed.rows, listed.spec, listed.digest) == (12, info.spec, info.digest)
    assert listed.held_out_accuracy == info.cross_validation.accuracy


MATRIX = np.column_stack(list(TABLE.values()))
WORDS = TABLE | {"wing": ["long", "short"] * 6}


@pytest.mark.parametrize(
    ("old", "new", "labels", "breach"),
    [
        (TABLE, TABLE | {"tail": TABLE["mass"]}, Y, "needs the column 'tail'"),
        (TABLE, TABLE, [0, 0, 1, 1] * 3, "labels are integers, not text"),
        (TABLE, MATRIX, Y, "by position"),
        (MATRIX, MATRIX[:, :1], Y, "1 columns, not 2"),
        (WORDS, TABLE, Y, "'wing' as a number"),
        (TABLE, dict(reversed(TABLE.items())), Y, "'mass' read as 'wing'"),
        (TABLE, {"Mass": TABLE["mass"]}, ["a", "b", "c", "d"] * 3, None),
        (TABLE, WORDS, Y, None),
        (MATRIX, TABLE, Y, None),
    ],
)
def test_a_move_that_would_break_callers_must_be_forced(ada, old, new, labels, breach):
    first = ada.fit("moves", old, Y, QUICK).version
    second = ada.fit("moves", new, labels, QUICK).version
    ada.set_alias("moves", "prod", first, force=True)
    if breach:
        with pytest.raises(mg.IncompatibleVersion, match=breach):
            ada.set_alias("moves", "prod", second)
        assert ada.model("moves").version == first
    ada.set_alias("moves", "prod", second, force=bool(breach))
    assert ada.model("moves").version == second


def test_an_alias_can_leave_a_version_that_cannot_load_but_not_go_to_one(served, ada):
    ada.set_alias("rot", "prod", ada.fit("rot", TABLE, Y, QUICK).version)
    ada.model("rot").predict(TABLE)
    (file,) = served[0].glob("models/rot/files/*")
    file.write_bytes(file.read_bytes()[:-1])
    ada.set_alias("rot", "prod", ada.fit("rot", TABLE, Y, QUICK).version)
    for move in (ada.rollback, lambda *alias, force: ada.set_alias(*alias, 1, force=force)):
        with pytest.raises(mg.DamagedModel, match="rot@1"):
            move("rot", "prod", force=True)


def test_a_server_removes_orphans_by_itself(served):
    eventually(lambda: not any(served[0].glob("models/crashed/files/*")))


def test_the_cache_counts_what_predictions_build(served, ada):
    server, columns = served[1], 400_000
    rows = random_array((20, columns), density=1e-5, format="csr", rng=0)
    for _ in range(6):
        ada.fit("wide", rows, np.arange(20) % 2, QUICK).predict(rows[:1])
    assert max(each.size for each in ada.models("wide")) < columns / 10
    eventually(lambda: server.metric("margrave_cache_models") < 6)
    assert 8 * columns < server.metric("margrave_cache_bytes") <= 24 * 2**20


def test_the_cache_counts_an_array_that_a_compiled_loop_made():
    array = numba.njit(lambda: np.zeros(10**5))()
    assert array.nbytes <= Footprint([array, array[1:]]).bytes < 1.01 * array.nbytes
