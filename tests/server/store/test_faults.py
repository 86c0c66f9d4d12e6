"""What the store does when entries rot, folders vanish, disks fill and buckets misbehave."""

import errno
import json
import os
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from margrave.errors import (
    DamagedModel,
    InvalidInput,
    NewerFormat,
    NotFound,
    StoreFull,
    StoreMisconfigured,
    Unavailable,
)
from margrave_server.store import bucket, entries, folder
from margrave_server.store.history import History
from margrave_server.store.versions import Store
from tests.s3 import s3_environment
from tests.server.store.test_log import M, add, set_alias

FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.fixture
def store(tmp_path):
    """Three versions, and then `prod` set to 1 and to 2."""
    store = Store(str(tmp_path))
    for data in (b"1", b"2", b"3"):
        add(store, data)
    set_alias(store, M, "prod", 1), set_alias(store, M, "prod", 2)
    store.finish_copies()
    return store


@pytest.fixture
def log(tmp_path):
    return tmp_path / "models/m/log"


def flips(data):
    for place in range(len(data)):
        for bit in range(8):
            yield data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :]


def test_every_flipped_bit_of_an_entry_is_damage(store, log):
    whole = (log / "0000000005.json").read_bytes()
    assert {entries.decode(each) for each in flips(whole)} == {(entries.Damaged(), False)}


def test_no_flipped_bit_makes_a_format_1_entry_look_newer():
    for path in FORMAT_1.glob("models/!kernel/log/*"):
        decoded = [entries.decode(each)[0] for each in flips(path.read_bytes())]
        assert not any(isinstance(entry, entries.Newer) for entry in decoded)


@pytest.mark.parametrize("suffix", ["json", "copy"])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("{}")])
def test_one_copy_of_each_entry_is_enough(store, log, suffix, spoil):
    for path in log.glob(f"*.{suffix}"):
        spoil(path)
    history = store.refresh(M)
    assert [store.read("m", history.select(ref)) for ref in ("", "1", "3")] == [b"2", b"1", b"3"]
    assert add(store).version == 4


def test_a_format_1_log_gains_copies_that_outvote_a_later_flip(tmp_path):
    store = Store(str(shutil.copytree(FORMAT_1, tmp_path / "store")))
    store.tidy(History("Kernel"))
    path = tmp_path / "store/models/!kernel/log/0000000002.json"
    path.write_text(path.read_text().replace('"version":1', '"version":3'))
    assert store.refresh(History("Kernel")).aliases == {"prod": 1}


def test_a_mended_entry_counts_without_a_restart_and_its_file_is_kept_meanwhile(store, log):
    saved = {path: path.read_bytes() for path in log.glob("0000000002.*")}
    for path in saved:
        path.unlink()
    age(*log.parent.glob("files/*"))
    store.tidy(M)
    known = store.refresh(M)
    with pytest.raises(DamagedModel, match="import the version's file"):
        known.select("prod")
    for path, data in saved.items():
        path.write_bytes(data)
    assert store.read("m", store.refresh(known).select("prod")) == b"2"


def test_one_passing_404_does_not_stick(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store.objects, "read", lambda key: None)
        with pytest.raises(Unavailable):
            store.refresh(M)
    assert store.refresh(M).select("").version == 2


def signed(**keys):
    return json.dumps(keys | {"checksum": entries._checksum(keys)})


@pytest.mark.parametrize("keys", [{"format": 3, "action": "fit"}, {"format": 2, "action": "tag"}])
def test_a_newer_entry_is_no_damage_and_clears_no_alias(store, log, keys):
    (log / "0000000006.json").write_text(signed(**keys))
    history = store.refresh(M)
    assert [history.select(ref).version for ref in ("", "prod", "3")] == [2, 2, 3]
    for refused in (lambda: history.select("latest"), lambda: add(store)):
        with pytest.raises(NewerFormat, match="entry 6"):
            refused()
    assert len(list(log.parent.glob("files/*"))) == 3
    (log / "0000000007.json").write_text(signed(**keys, alias="prod"))
    with pytest.raises(NewerFormat):
        store.refresh(history).select("prod")


def test_a_key_that_a_newer_release_adds_to_an_entry_is_ignored(store, log):
    keys = {"format": 2, "action": "alias", "request_id": "r", "alias": "prod", "version": 3}
    (log / "0000000006.json").write_text(signed(**keys, reason="better"))
    assert store.refresh(M).select("").version == 3


@pytest.mark.parametrize("stray", ["20270102.tar", "20270102.json", "2027010212.json"])
def test_a_stray_file_is_no_entry(store, log, stray):
    (log / stray).write_text("backup")
    assert store.refresh(M).revision == 5
    assert add(store).version == 4


@pytest.mark.parametrize("others", [0, 2, 3])
def test_a_restored_store_is_read_again_and_gets_no_hole(store, log, others):
    known = store.refresh(M)
    for path in log.glob("000000000[45].*"):
        path.unlink()
    for _ in range(others):
        add(store), store.finish_copies()
    history, stored = store.add(known, b"new", kind="parzen")
    assert (stored.version, history.aliases) == (4 + others, {})
    assert history.entries == store.refresh(M).entries
    assert history.generation > known.generation


def test_a_removed_store_is_named_and_not_made_again(store, tmp_path):
    known = store.refresh(M)
    shutil.rmtree(tmp_path / "models")
    for call in (store.names, lambda: store.refresh(known), lambda: add(store)):
        with pytest.raises(StoreMisconfigured, match="removed"):
            call()
    assert not any(tmp_path.iterdir())


def test_a_file_system_without_hard_links_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(StoreMisconfigured, match="hard links"):
        add(Store(str(tmp_path)))


def fill_disk(root, monkeypatch):
    """From now on the folder can hold no more bytes than it does."""

    def used():
        return sum(path.stat().st_size for path in root.rglob("*") if path.is_file())

    def write(file, data, capacity=used(), really=folder._write_through):  # noqa: B008
        if used() + len(data) > capacity:
            raise OSError(errno.ENOSPC, "No space left on device")
        really(file, data)

    monkeypatch.setattr(folder, "_write_through", write)


def test_a_full_disk_refuses_fits_but_lets_aliases_move_and_versions_go(
    store, tmp_path, monkeypatch
):
    fill_disk(tmp_path, monkeypatch)
    for version in (3, 1):
        with pytest.raises(StoreFull):
            add(store)
        assert set_alias(store, M, "prod", version).select("").version == version
    assert list(store.delete(M, 2, "")[0].versions) == [1, 3]


def test_a_full_disk_without_a_reserve_can_be_freed(store, tmp_path, monkeypatch):
    add(store, bytes(10_000)), store.finish_copies()
    (tmp_path / "models/.reserve").unlink()
    fill_disk(tmp_path, monkeypatch)
    assert list(store.delete(M, 4, "")[0].versions) == [1, 2, 3]
    with pytest.raises(NotFound):
        store.refresh(M).select("4")


def age(*paths, days=1):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def test_a_deleted_versions_file_goes_at_once_and_an_orphan_a_week_after_it_is_found(
    store, tmp_path
):
    root = tmp_path / "models"
    deleted = root / f"m/files/{store.delete(M, 3, '')[1].file}.margrave"
    live = list(root.glob("m/files/*"))
    orphan, staged = root / "m/files/old.margrave", root / ".staged-old"
    stray = root / "m/files/notes.txt"
    young = [root / "m/files/young.margrave", root / ".staged-young"]
    for path in (deleted, orphan, staged, stray, *young):
        path.write_text("rows")
    age(*live, orphan, staged, stray, days=30)

    def left():
        store.finish_copies(), store.tidy(M), store.remove_staged()
        return {*root.glob("*/files/*"), *root.glob(".staged-*")} - {*live, stray, *young}

    marker = orphan.with_suffix(".orphan")
    assert left() == left() == {orphan, marker}
    age(marker, days=8)
    assert left() == set()
    assert all(path.exists() for path in (*live, stray, *young))


@pytest.mark.parametrize("lost", ["*", "000000000[345].*"])
def test_old_versions_outlive_a_log_that_is_lost_and_restored(store, log, lost):
    files = set(log.parent.glob("files/*"))
    age(*files, days=30)
    saved = {path: path.read_bytes() for path in log.glob(lost)}
    for path in saved:
        path.unlink()
    store.tidy(M)
    for path, data in saved.items():
        path.write_bytes(data)
    age(*log.parent.glob("files/*"), days=30)
    store.tidy(M)
    assert set(log.parent.glob("files/*")) == files


@pytest.mark.parametrize("url", ["memory://", "s3:/bucket/a"])
def test_a_url_that_would_not_keep_models_is_refused(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in s3_environment(1).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InvalidInput, match="the store"):
        Store(url)


@pytest.fixture
def scripted_s3(monkeypatch):
    """A bucket on loopback that gives every request the same answer."""
    in_flight = []

    class Handler(BaseHTTPRequestHandler):
        status, body, seconds, most_in_flight = 200, b"", 0, 0

        def do_PUT(self):
            in_flight.append(size := int(self.headers.get("content-length", 0)))
            Handler.most_in_flight = max(Handler.most_in_flight, sum(in_flight))
            self.rfile.read(size)
            time.sleep(self.seconds)
            in_flight.remove(size)
            self.send_response(self.status)
            self.send_header("etag", '"1"')
            self.send_header("content-length", str(len(self.body)))
            self.end_headers()
            self.wfile.write(self.body)

        do_GET = do_POST = do_PUT

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in s3_environment(server.server_port).items():
            monkeypatch.setenv(name, value)
        yield Handler
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (403, "SignatureDoesNotMatch", "denies access"),
        (404, "NoSuchBucket", "no such bucket"),
        (301, "PermanentRedirect", "another region"),
        (400, "AuthorizationHeaderMalformed", "another region"),
    ],
)
def test_a_lasting_refusal_names_its_cause(scripted_s3, status, code, cause):
    scripted_s3.status, scripted_s3.body = status, f"<Error><Code>{code}</Code></Error>".encode()
    store = Store("s3://bucket/a")
    for call in (store.names, lambda: store.refresh(M), lambda: add(store)):
        with pytest.raises(StoreMisconfigured, match=cause) as refusal:
            call()
        assert "127.0.0.1" not in str(refusal.value)


@pytest.mark.parametrize("setting", ["etag", "disabled"])
def test_a_bucket_that_ignores_create_if_absent_is_refused(scripted_s3, monkeypatch, setting):
    monkeypatch.setenv("AWS_CONDITIONAL_PUT", setting)
    with pytest.raises(StoreMisconfigured, match="create-if-absent"):
        add(Store("s3://bucket/a"))


def test_what_an_upload_has_in_flight_crosses_a_slow_link_within_a_requests_time(scripted_s3):
    scripted_s3.body = b"<Result><UploadId>1</UploadId><ETag>1</ETag></Result>"
    scripted_s3.seconds = 0.05
    bucket.Bucket("s3://bucket/a").write("file", bytes(32 * 2**20))
    bytes_in_30_seconds_at_3_megabits = 30 * 3e6 / 8
    assert 0 < scripted_s3.most_in_flight < bytes_in_30_seconds_at_3_megabits
