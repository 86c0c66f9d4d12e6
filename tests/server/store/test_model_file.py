"""The model file's schema."""

import dataclasses
import gc
from pathlib import Path

import pytest

from margrave.errors import Malformed, NewerFormat, Notice
from margrave.results.evaluation import Evaluation
from margrave.results.model import ModelInfo
from margrave_server.service.model import read_model
from margrave_server.service.model_file import container
from margrave_server.service.model_file.codecs import Attribute, Record
from margrave_server.service.model_file.info import INFO
from margrave_server.service.model_file.parts import FORMAT_VERSION

RELEASED = sorted(Path(__file__).parent.glob("format_*/models/*/files/*"))
# Fields that the store or the preparation supplies on loading.
NOT_STORED = {
    ModelInfo: {
        "name",
        "version",
        "aliases",
        "created",
        "columns",
        "named_columns",
        "features",
        "cost_per_row",
    },
    Evaluation: {"version"},
}


def test_an_attribute_can_be_renamed_without_changing_the_file():
    renamed = dataclasses.make_dataclass("Renamed", ["offset"])
    record = Record(renamed, coef0=Attribute("offset", float))
    assert record.dump(renamed(1.5)) == {"coef0": 1.5}
    assert record.load({"coef0": 1.5}, "kernel") == renamed(1.5)


def test_no_field_of_a_stored_class_is_forgotten():
    records = [(each.build, each) for each in gc.get_objects() if type(each) is Record]
    for stored_class, record in [*records, (ModelInfo, INFO)]:
        if dataclasses.is_dataclass(stored_class):
            fields = {field.name for field in dataclasses.fields(stored_class) if field.init}
            stored = {name for name, _ in record.keys.values()}
            assert fields - stored == NOT_STORED.get(stored_class, set()), stored_class


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.parents[1].name)
def test_an_upgraded_model_is_written_in_the_current_format_and_stays_the_same(path):
    upgraded = read_model(path.read_bytes()).to_file()
    assert container.version_of(upgraded) == FORMAT_VERSION
    assert read_model(upgraded).to_file() == upgraded


@pytest.fixture
def model():
    return read_model(RELEASED[0].read_bytes())


def test_warnings_keep_their_fields_and_notes_stay_text(model):
    notice = Notice("odd", code="odd_cell", setting="scale=False", rows=[3], column="x")
    info = dataclasses.replace(model.info, warnings=(notice,), notes={"$array": "model.json"})
    again = read_model(dataclasses.replace(model, info=info).to_file()).info
    assert (again.warnings, vars(again.warnings[0])) == ((notice,), vars(notice))
    assert again.notes == info.notes


def test_a_newer_format_key_or_type_is_no_damage(model):
    tree = container.unpack(model.to_file())
    for version, classifier in [
        (FORMAT_VERSION + 1, {}),
        (FORMAT_VERSION, {"extra": 1}),
        (FORMAT_VERSION, {"type": "forest"}),
    ]:
        newer = tree | {"classifier": tree["classifier"] | classifier}
        with pytest.raises(NewerFormat, match="newer release"):
            read_model(container.pack(version, newer))


def test_a_missing_key_is_named(model):
    tree = container.unpack(model.to_file())
    del tree["info"]["rows"]
    with pytest.raises(Malformed, match="info lacks 'rows'"):
        read_model(container.pack(FORMAT_VERSION, tree))
