import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

from margrave.errors import InvalidInput, LimitExceeded, Malformed
from margrave.v1 import table_pb2 as pb
from margrave_server.rpc.tables import read_chunk, read_table
from margrave_server.service.limits import Limits
from tests.server.rpc.messages import dense


def int32(*values):
    return np.array(values, "<i4").tobytes()


def sparse(data=(1, 2), indices=(0, 2), starts=(0, 1, 2), rows=2, columns=3):
    matrix = pb.SparseMatrix(
        rows=rows,
        columns=columns,
        type=pb.DATA_TYPE_UINT8,
        data=bytes(data),
        indices=int32(*indices),
        row_starts=np.array(starts, "<i8").tobytes(),
    )
    return pb.Table(sparse=matrix)


def typed(rows, **fields):
    return ParseDict({"rows": rows, **fields}, pb.Table())


def texts(*codes, **fields):
    return pb.Column(kind=pb.COLUMN_KIND_TEXT, data=int32(*codes), texts=["a", "b"], **fields)


def cells_of(column):
    return [column.texts[code] if code >= 0 else None for code in column.codes]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "i2", "u1", "?"])
def test_a_dense_matrix_keeps_its_type_and_values(dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    np.testing.assert_array_equal(read_table(dense(values), Limits()).cells, values, strict=True)


def test_unordered_and_repeated_sparse_cells_add_up_without_wrapping():
    table = read_table(sparse((200, 5, 200), (2, 0, 2), (0, 3, 3)), Limits())
    assert table.cells.toarray().tolist() == [[5, 0, 400], [0, 0, 0]]
    assert table.cells.has_canonical_format


def test_typed_columns_keep_their_gaps_and_kinds():
    times = pb.Column(
        kind=pb.COLUMN_KIND_TIME, type=pb.DATA_TYPE_INT32, data=int32(5, 6, 7), gaps=b"\0\7\0"
    )
    message = pb.Table(columns=[texts(1, 99, -1, gaps=b"\0\1\0"), times], names=["t", "when"])
    table = read_table(message, Limits(), first_row=10)
    text, time = table.cells
    assert (table.names, table.first_row, table.shape) == (("t", "when"), 10, (3, 2))
    assert cells_of(text) == ["b", None, None]
    assert time.is_time
    assert time.gaps.tolist() == [False, True, False]


def test_typed_objects_have_gaps_for_nulls_and_absent_names():
    rows = [{"z": 1.5, "code": "x", "on": True}, {"code": 7, "on": None}, {"z": 2, "code": False}]
    table = read_table(typed(rows), Limits())
    code, on, z = table.cells
    assert table.names == ("code", "on", "z")
    assert cells_of(code) == ["x", "7", "false"]
    assert (on.values[0], on.gaps.tolist()) == (True, [False, True, True])
    np.testing.assert_array_equal(z.values, [1.5, np.nan, 2])


def test_typed_lists_of_numbers_are_a_matrix():
    table = read_table(typed([[1, 2, 3], [4, 5, 6]], names=["a", "b", "c"]), Limits())
    assert table.cells.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (pb.Table(), "no forms"),
        (pb.Table(dense={}, sparse={}), "several forms"),
        (pb.Table(dense={"rows": 2, "columns": 2, "values": [1, 2, 3]}), "3 cells"),
        (pb.Table(dense={"rows": -1, "columns": -1, "values": [1]}), "-1 × -1"),
        (pb.Table(dense={"rows": 10**7, "columns": 10**6}), "0 cells"),
        (pb.Table(dense={"rows": 1, "columns": 1, "values": [1]}, names=["a", "b"]), "2 names"),
        (sparse(rows=10**7), "3 row starts"),
        (sparse(rows=-1, starts=()), "0 row starts"),
        (sparse(indices=(0,)), "1 indices"),
        (sparse(indices=(0, 3)), "outside its 3 columns"),
        (sparse(indices=(-1, 0)), "outside its 3 columns"),
        (sparse(starts=(1, 1, 2)), "must rise"),
        (sparse(starts=(0, 1, 1)), "must rise"),
        (sparse(starts=(0, 2**32 + 1, 2)), "must rise"),
        (pb.Table(columns=[texts(0), texts(0, 1)], names=["a", "b"]), "'b': it has 2 cells"),
        (pb.Table(columns=[texts(2)]), "past its 2 texts"),
        (pb.Table(columns=[texts(0, gaps=b"\0\0")]), "2 gap marks"),
        (pb.Table(columns=[texts(0, type=pb.DATA_TYPE_FLOAT32)]), "int32"),
        (pb.Table(columns=[{"kind": 9}]), "unknown kind"),
        (pb.Table(columns=[{"type": 99}]), "unknown data type"),
        (pb.Table(columns=[{"data": b"123"}]), "3 bytes"),
        (pb.Table(columns=[{"texts": ["a"]}]), "neither text"),
        (typed([1, 2]), "all lists"),
        (typed([[1], {"a": 1}]), "row 1: rows must be"),
        (typed([[1], [1, 2]]), "row 1: it has 2 values"),
        (typed([{"a": [1]}]), "row 0, column 'a': it holds a list"),
        (typed([{"a": 1}], names=["a"]), "their own names"),
    ],
)
def test_a_table_that_contradicts_itself_is_refused(message, cause):
    with pytest.raises(Malformed, match=cause):
        read_table(message, Limits())


@pytest.mark.parametrize("message", [pb.Table(dense={"rows": 10**7}), typed([{}]), typed([[]])])
def test_rows_without_columns_are_refused(message):
    with pytest.raises(InvalidInput, match="no columns"):
        read_table(message, Limits())


@pytest.mark.parametrize(
    ("message", "flag"),
    [
        (pb.Table(dense={"rows": 2**60, "columns": 1}), "--max-rows"),
        (sparse(columns=2**40), "--max-columns"),
        (pb.Table(columns=[texts(0, 0, 0, 0)]), "--max-rows"),
        (pb.Table(columns=[texts(0)] * 4), "--max-columns"),
        (typed([[1]] * 4), "--max-rows"),
        (typed([[1] * 4]), "--max-columns"),
        (typed([{"a": 1, "b": 1}, {"c": 1, "d": 1}]), "--max-columns"),
    ],
)
def test_each_form_keeps_to_the_limits(message, flag):
    with pytest.raises(LimitExceeded, match=flag):
        read_table(message, Limits(rows=3, columns=3))


def test_a_name_for_each_row_cannot_ask_for_a_square_of_gaps():
    with pytest.raises(LimitExceeded, match="almost all missing"):
        read_table(typed([{str(row): 1} for row in range(1000)]), Limits())


def test_listed_and_coded_labels_read_alike():
    for labels in ({"texts": ["b", "a", "b"]}, {"texts": ["a", "b"], "codes": int32(1, 0, 1)}):
        column = read_chunk(pb.Chunk(table=typed([[1]] * 3), labels=labels), Limits(), 0).labels
        assert [column.values[code] for code in column.codes] == ["b", "a", "b"]
        assert len(column.values) == 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "2 rows but 0 labels"),
        ({"labels": {"integers": [1], "texts": ["a"]}}, "more than one type"),
        ({"labels": {"integers": [1], "codes": int32(0, 1)}}, "points past"),
        ({"labels": {"integers": [1, 2], "codes": b""}}, "2 rows but 0 labels"),
        ({"labels": {"integers": [1, 2]}, "weights": [1]}, "2 rows but 1 weights"),
        ({"labels": {"integers": [1, 2]}, "text_weights": {}}, "a text for each row"),
    ],
)
def test_labels_and_weights_must_fit_the_rows(fields, cause):
    with pytest.raises(Malformed, match=cause):
        read_chunk(pb.Chunk(table=typed([[1], [2]]), **fields), Limits(), 0)


def test_a_typed_cell_with_no_value_set_is_refused():
    table = pb.Table()
    table.rows.add().struct_value.fields.get_or_create("x")
    with pytest.raises(Malformed, match="no value set"):
        read_table(table, Limits())
