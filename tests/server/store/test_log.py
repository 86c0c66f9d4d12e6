"""The store's rules, on a folder and on S3."""

import random
import stat
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from margrave.errors import Cancelled, DamagedModel, InUse, InvalidInput, NotFound, Unavailable
from margrave_server.store.history import History
from margrave_server.store.versions import Store
from tests.s3 import moto_server

M = History("m")


@pytest.fixture(scope="module")
def s3():
    with moto_server() as (_, environment):
        yield environment


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return str(tmp_path)
    for name, value in request.getfixturevalue("s3").items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{uuid.uuid4().hex}"


def add(store, data=b"model", name="m", request_id=""):
    """Each change starts from an empty history, as a server that has seen nothing would."""
    return store.add(History(name), data, request_id, kind="parzen")[1]


def set_alias(store, known, alias, version):
    return store.set_alias(known, alias, version, "", lambda old, new: None)


def test_versions_count_from_one_and_open_from_another_server(location):
    store = Store(location)
    assert [add(store, data).version for data in (b"a", b"b")] == [1, 2]
    other = Store(location)
    history = other.refresh(M)
    assert [other.read("m", history.select(ref)) for ref in ("1", "2", "latest")] == [
        b"a",
        b"b",
        b"b",
    ]


def test_a_server_does_not_read_back_its_own_change(location, monkeypatch):
    store = Store(location)
    history, _ = store.add(M, b"", kind="parzen")
    monkeypatch.setattr(store.objects, "read", pytest.fail)
    assert store.refresh(history) is history


def test_a_bare_name_means_prod_once_there_is_one(location):
    store = Store(location)
    add(store), add(store)
    assert store.refresh(M).select("").version == 2
    history = set_alias(store, M, "prod", 1)
    assert (history.select("").version, history.select("latest").version) == (1, 2)
    history = set_alias(store, M, "prod", None)
    with pytest.raises(NotFound, match="'prod' of 'm' was removed"):
        history.select("")
    assert history.select("latest").version == 2
    store.delete(M, 1, ""), store.delete(M, 2, ""), add(store)
    assert store.refresh(M).select("").version == 3


def test_a_version_with_an_alias_cannot_be_deleted(location):
    store = Store(location)
    stored = add(store)
    set_alias(store, M, "canary", 1)
    with pytest.raises(InUse, match="canary"):
        store.delete(M, 1, "")
    assert store.read("m", stored) == b"model"


def test_a_deleted_version_loses_its_file_and_keeps_its_number(location):
    store = Store(location)
    stored = add(store)
    store.delete(M, 1, "")
    assert store.read("m", stored) is None
    assert add(store).version == 2
    with pytest.raises(NotFound, match="no version 1"):
        set_alias(store, M, "prod", 1)


def test_a_repeated_request_makes_one_version_even_after_a_delete(location):
    store = Store(location)
    first = add(store, request_id="r")
    assert add(store, request_id="r") == first
    store.delete(M, 1, "")
    with pytest.raises(NotFound):
        add(store, request_id="r")
    assert store.refresh(M).versions == {}


def test_racing_servers_never_give_out_the_same_version(location):
    with ThreadPoolExecutor(4) as threads:
        made = list(threads.map(lambda n: add(Store(location), b"%d" % n), range(12)))
    assert sorted(stored.version for stored in made) == list(range(1, 13))
    store = Store(location)
    history = store.refresh(M)
    for n, stored in enumerate(made):
        assert store.read("m", history.version(stored.version)) == b"%d" % n


def test_a_race_between_alias_and_delete_has_one_winner(location):
    store = Store(location)
    for version in range(1, 5):
        add(store)
        known = store.refresh(M)
        with ThreadPoolExecutor(2) as threads:
            alias = threads.submit(set_alias, store, known, f"a{version}", version)
            delete = threads.submit(store.delete, known, version, "")
        assert (alias.exception() is None) != (delete.exception() is None)


def test_names_that_differ_by_case_or_a_suffix_are_apart(location):
    store = Store(location)
    names = ["Churn", "churn", "churn.2", "churn2"]
    assert [add(store, name=name).version for name in names] == [1, 1, 1, 1]
    assert store.names() == names


@pytest.mark.parametrize("name", ["", "..", "../m", "a/b", "a\\b", ".m", "m\n", "é", "m" * 101])
def test_a_name_cannot_reach_outside_the_store(tmp_path, name):
    with pytest.raises(InvalidInput, match="not a model name"):
        add(Store(str(tmp_path / "store")), name=name)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("alias", ["", "3", "latest", "a@b"])
def test_an_alias_cannot_pass_for_a_version(tmp_path, alias):
    with pytest.raises(InvalidInput, match="not an alias"):
        set_alias(Store(str(tmp_path)), M, alias, 1)


def test_the_folder_is_private(tmp_path):
    add(Store(str(tmp_path)))
    assert stat.S_IMODE((tmp_path / "models").stat().st_mode) == 0o700


def test_a_damaged_entry_never_brings_back_an_old_alias_or_number(tmp_path):
    store = Store(str(tmp_path))
    add(store), add(store)
    set_alias(store, M, "prod", 1), set_alias(store, M, "prod", 2)
    store.finish_copies()
    for path in tmp_path.glob("models/m/log/0000000004.*"):
        path.write_text('{"action": "ali')
    history = store.refresh(M)
    assert history.select("1").version == 1
    for selector in ("", "prod", "latest"):
        with pytest.raises(DamagedModel, match="entry 4"):
            history.select(selector)
    assert add(store).version == 4
    assert set_alias(store, M, "prod", 2).select("").version == 2


def test_a_large_file_travels_in_pieces(location):
    store, data = Store(location), random.Random(0).randbytes(5 * 2**20 + 7)
    assert store.read("m", add(store, memoryview(data))) == data


def test_a_fit_abandoned_while_its_file_is_written_leaves_nothing(tmp_path):
    store = Store(str(tmp_path))
    with pytest.raises(Cancelled):
        store.add(M, b"model", "", lambda: any(tmp_path.rglob("*.margrave")), kind="parzen")
    assert not any(path.is_file() for path in tmp_path.glob("models/m/*/*"))
    assert add(store).version == 1


def test_an_entry_that_can_be_neither_made_nor_listed_is_an_error_and_no_hang(tmp_path):
    store = Store(str(tmp_path))
    (tmp_path / "models/m/log/0000000001.json").mkdir(parents=True)
    with pytest.raises(Unavailable):
        add(store)


def test_no_entry_appears_before_its_file_is_written(location, monkeypatch):
    def fail(*_):
        raise Unavailable("the store is down")

    store = Store(location)
    monkeypatch.setattr(store.objects, "write", fail)
    with pytest.raises(Unavailable):
        add(store)
    assert store.refresh(M).revision == 0
