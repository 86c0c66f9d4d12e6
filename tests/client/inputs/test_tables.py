"""Pieces cover a table in order, and each fits in a message."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from margrave.inputs.containers import read_grid
from margrave.inputs.tables import table_of
from margrave.v1 import table_pb2 as pb
from margrave.wire.framing import join


def messages(X, most_rows=10**9, **budget):
    table = table_of(read_grid(X, width=0))
    for piece in table.pieces(most_rows, **budget):
        yield pb.Table.FromString(join(table.encode(piece)))


@given(
    st.lists(st.none() | st.text().map(lambda text: text * 500), min_size=1, max_size=40),
    st.integers(1, 50),
)
def test_texts_survive_any_cut(texts, most_rows):
    cells = []
    for message in messages({"text": ["first", *texts]}, most_rows, piece_bytes=1):
        (column,) = message.columns
        codes = np.frombuffer(column.data, "<i4")
        assert 0 < len(codes) <= most_rows
        cells += [column.texts[code] if code >= 0 else None for code in codes]
    assert cells == ["first", *texts]


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros((40, 30_000), np.int8),
        lambda: {"text": ["short"] * 5000 + [f"{row}" + "語" * 50_000 for row in range(50)]},
        lambda: {f"column number {at}": np.zeros(400, "f8" if at else bool) for at in range(3000)},
        lambda: sparse.vstack([sparse.csr_array((9000, 50_000)), np.ones((12, 50_000))]),
    ],
    ids=["wide", "long texts at the end", "many named columns", "full sparse rows at the end"],
)
def test_no_piece_passes_the_default_limit_of_grpc(make):
    sizes = [message.ByteSize() for message in messages(make())]
    assert max(sizes) < 4 * 2**20 < sum(sizes)
    assert len(sizes) < 20
