import errno
import importlib
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from margrave_server.learn import compiled

LOOP = """
from numba import float32, float64

from margrave_server.learn.compiled import compiled, reads
from margrave_server_constant import OFFSET
from margrave_server_piece import step


@compiled([reads(float32)], [reads(float64)])
def first_stepped(values):
    return step(values[0]) + OFFSET


@compiled([reads(float64)])
def doubled(values):
    return 2 * first_stepped(values)


def first(values):
    return values[0]


first_single, first_double = (compiled([reads(real)])(first) for real in (float32, float64))
"""
PIECE = """
from margrave_server.learn.compiled import inlined


@inlined
def step(value):
    return value + {}
"""


@pytest.fixture
def loop_with_step(tmp_path, monkeypatch):
    """Imports the loop afresh, as a new process would after an edit to its piece."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(compiled, "_loops", [])
    (tmp_path / "stepping_loop.py").write_text(LOOP)

    def load(step, offset=0):
        (tmp_path / "margrave_server_constant.py").write_text(f"OFFSET = {offset}")
        (tmp_path / "margrave_server_piece.py").write_text(PIECE.format(step))
        compiled._fingerprint.cache_clear()
        for name in "stepping_loop", "margrave_server_piece", "margrave_server_constant":
            sys.modules.pop(name, None)
        return importlib.import_module("stepping_loop").first_stepped

    return load


def test_a_loop_takes_its_signatures_and_no_others(loop_with_step):
    loop = loop_with_step(1)
    assert [loop(np.ones(1, dtype)) for dtype in (np.float64, np.float32, np.float64)] == [2, 2, 2]
    with pytest.raises(TypeError, match="No matching definition"):
        loop(np.ones(1, np.int64))


def test_the_cache_notices_an_edit_to_a_piece_in_another_file(loop_with_step):
    assert loop_with_step(1)(np.ones(1)) == 2
    assert loop_with_step(10)(np.ones(1)) == 11


def test_an_edit_after_the_import_does_not_cache_old_code_as_new(loop_with_step, tmp_path):
    running = loop_with_step(1)
    (tmp_path / "margrave_server_piece.py").write_text(PIECE.format(10))
    assert running(np.ones(1)) == 2
    assert loop_with_step(10)(np.ones(1)) == 11


def test_a_loop_and_its_caller_can_first_be_used_at_once(loop_with_step, monkeypatch):
    callee, compile_one = loop_with_step(1), compiled._Loop._compile
    caller, begun, answers = sys.modules["stepping_loop"].doubled, threading.Event(), []

    def late(loop, *arguments):
        """The callee reaches numba's compiler after the caller could have."""
        if loop is callee and not begun.is_set():
            begun.set()
            time.sleep(0.2)
        compile_one(loop, *arguments)

    monkeypatch.setattr(compiled._Loop, "_compile", late)
    other = threading.Thread(target=lambda: answers.append(callee(np.ones(1))), daemon=True)
    other.start()
    begun.wait()
    assert caller(np.ones(1)) == 4
    other.join()
    assert answers == [2]


def test_the_cache_notices_an_edit_to_a_constant_in_a_plain_module(loop_with_step):
    assert loop_with_step(1)(np.ones(1)) == 2
    assert loop_with_step(1, offset=100)(np.ones(1)) == 102


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_cache_file_that_was_cut_short_is_written_again(loop_with_step, ending, kept):
    (loop := loop_with_step(1))(np.ones(1))
    (path,) = Path(loop._dispatcher.stats.cache_path).glob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[:kept])
    assert loop_with_step(1)(np.ones(1)) == 2
    assert path.stat().st_size > kept


def test_each_signature_is_cached_apart_so_that_processes_cannot_mix_them(loop_with_step):
    loop = loop_with_step(1)
    loop.load(loop.signatures)
    cache = Path(loop._dispatcher.stats.cache_path)
    assert len(list(cache.glob("*.nbi"))) == len(list(cache.glob("*.1.nbc"))) == 2
    again = loop_with_step(1)
    assert again(np.ones(1)) == 2
    assert again._dispatcher.stats.cache_hits
    assert not again._dispatcher.stats.cache_misses


def test_two_loops_of_one_function_are_cached_apart(loop_with_step):
    loop_with_step(1)
    module = sys.modules["stepping_loop"]
    assert module.first_single(np.ones(1, np.float32)) == module.first_double(np.ones(1)) == 1
    assert len(list(Path(module.first_double._dispatcher.stats.cache_path).glob("*.nbi"))) == 2


def test_a_full_disk_costs_only_the_cache(loop_with_step, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", no_room)
    assert loop_with_step(1)(np.ones(1)) == 2
