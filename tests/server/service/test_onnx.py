"""Exported graphs give the server's answers in ONNX Runtime."""

from datetime import UTC, datetime

import numpy as np
import onnx
import onnxruntime
import pytest
from scipy.sparse import random_array
from sklearn.svm import SVC

import margrave as mg
from margrave_server.service.onnx_export import encoders
from margrave_server.service.onnx_export.graph import Graph

pytestmark = pytest.mark.filterwarnings("ignore::margrave.MargraveWarning")

RANDOM = np.random.default_rng(0)
X, LATER = RANDOM.normal(3, 2, (2, 60, 4)).astype(np.float32)
LABELS = {
    2: X[:, 0] + RANDOM.normal(size=60) > 3,
    4: np.array(["a", "b", "c", "é"])[(X[:, 0] > 3) + 2 * (X[:, 1] > 3)],
}
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}


@pytest.fixture
def export(client, tmp_path):
    def export(model):
        client.export_model(model.reference, path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        assert {each.domain for each in onnx.load(path).opset_import} <= {"", "ai.onnx.ml"}
        return onnxruntime.InferenceSession(path)

    return export


def run(session, table):
    if not isinstance(table, dict):
        return session.run(None, {"X": table.astype(TYPES[session.get_inputs()[0].type])})
    inputs = session.get_inputs()
    return session.run(
        None, {i.name: np.array(table[i.name], TYPES[i.type])[:, None] for i in inputs}
    )


def assert_agree(model, session, table, feeds=None):
    labels, scores = run(session, table if feeds is None else feeds)
    by_name = {"probabilities": model.predict_proba, "decisions": model.decision_function}
    np.testing.assert_allclose(scores, by_name[session.get_outputs()[1].name](table), 1e-5, 1e-5)
    assert labels.tolist() == model.predict(table).tolist()


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize(
    "spec",
    [
        mg.Auto(),
        *(mg.MaxMargin(kernel) for kernel in ("rbf", "linear", "laplacian", "exponential")),
        mg.MaxMargin("poly", coef0=1, scale=False, gamma=0.01),
        mg.MaxMargin("sigmoid", gamma=0.05),
        mg.MaxMargin(probability=True),
        mg.MaxMargin(loss="squared_hinge", feature_weights={"0": 2.0}),
        mg.MaxMargin("linear", feature_weights={"0": 2.0}),
        mg.MaxMargin(approximate=True),
        mg.Parzen(sigma=0.5, priors="balanced"),
        mg.Parzen(sigma=1e-9),
        mg.Parzen(feature_weights="learn"),
        mg.ParzenHyperplane(sigma=0.5),
    ],
    ids=lambda spec: spec.kind,
)
def test_every_kind_agrees(client, export, spec, classes):
    model = client.fit("onnx", X, LABELS[classes], spec)
    session = export(model)
    assert [(each.name, each.type) for each in session.get_inputs()] == [("X", "tensor(float)")]
    assert_agree(model, session, LATER)
    assert [len(each) for each in run(session, LATER[:0])] == [0, 0]


def test_a_threshold_moves_the_labels_and_not_the_probabilities(client, export):
    model = client.fit("onnx", X, LABELS[2] + 0.5, mg.MaxMargin(threshold=0.2))
    assert_agree(model, session := export(model), LATER)
    labels, probabilities = run(session, LATER)
    assert (probabilities[labels == 1.5, 1] < 0.5).any()


def test_an_approximate_model_sends_each_row_to_its_cells(client, export):
    rows = np.random.default_rng(2).normal(size=(6500, 2)).astype(np.float32)
    spec = mg.MaxMargin("laplacian", loss="squared_hinge", approximate=True)
    model = client.fit("onnx", rows, np.digitize(rows.prod(axis=1), [-0.2, 0.2]), spec)
    session = export(model)
    assert_agree(model, session, rows[:200] + np.float32(0.01))
    assert_agree(model, session, rows[:1])


@pytest.mark.parametrize("kernel", ["laplacian", "exponential", "rbf"])
@pytest.mark.parametrize("C", [0.1, 1000])
def test_many_blocks_agree_with_small_and_large_coefficients(client, export, kernel, C):
    random = np.random.default_rng(3)
    rows = random.normal(size=(1401, 5)).astype(np.float32)
    rows[:, 3:] = rows[:, 3:].round().clip(-1, 2)
    spec = mg.MaxMargin(kernel, C=C, loss="squared_hinge")
    model = client.fit("onnx", rows[:700], random.random(700) < 0.5, spec)
    assert_agree(model, export(model), rows)


def test_an_imported_svc_breaks_ties_as_it_did(client, export):
    svc = SVC(gamma=0.5).fit(X, np.arange(60) % 6)
    assert_agree(model := client.import_model("onnx", svc), session := export(model), LATER)
    labels, decisions = run(session, LATER)
    assert labels.tolist() == svc.predict(LATER).tolist() != decisions.argmax(axis=1).tolist()


def test_a_precomputed_kernel_takes_kernel_values(client, export):
    model = client.fit("onnx", X @ X.T / 50, LABELS[4], mg.MaxMargin("precomputed"))
    assert_agree(model, export(model), LATER @ X.T / 50)


@pytest.mark.parametrize("spec", [mg.MaxMargin(), mg.MaxMargin("laplacian"), mg.Parzen(sigma=1.0)])
def test_sparse_centres_stay_sparse(client, export, tmp_path, spec):
    rows = random_array((60, 30_000), density=1e-3, format="csr", rng=0, dtype=np.float32)
    model = client.fit("onnx", rows, LABELS[2], spec)
    assert_agree(model, export(model), (rows[:10] + rows[10:20]).toarray())
    assert (tmp_path / "model.onnx").stat().st_size < 4 * 60 * 30_000 / 2


def test_every_column_type_agrees(client, export):
    random, count = np.random.default_rng(1), 600
    seen = np.datetime64("2023-01-01") + random.integers(0, 400 * 86400, count).astype("m8[s]")
    hour, day = seen.astype(int) // 3600 % 24, seen.astype(int) // 86400
    missing = random.random(count) < 0.2
    y = (hour < 12) * 1 + (day % 7 < 3) + (seen.astype("M8[M]").astype(int) % 12 < 5) + missing > 1
    towns = ["New York", "Évry", "Straße", "7", "yes"]
    table = {
        "id": np.arange(count),
        "mass": np.where(missing, np.nan, random.normal(50, 5, count).round(1)),
        "dose": np.where(random.random(count) < 0.1, 99999, random.normal(size=count).round(2)),
        "town": ["lone", *random.choice(towns, count - 1)],
        "seen": seen,
        "born": np.datetime64("1950-01-01") + random.integers(0, 20_000, count).astype("m8[D]"),
    }
    model = client.fit("onnx", table, y, mg.MaxMargin(probability=True), missing_values=[-0.1, "x"])
    uses = {feature.name: feature.reason for feature in model.info.features}
    assert all(part in uses["seen"] for part in ("hour", "weekday", "month"))
    dates = np.array(["NaT", "1969-12-31T23:59:59", "2024-02-29T13:00", "2090-07-01"] * 3, "M8[s]")
    later = {
        "mass": [np.nan, -0.1, 5000, -5000, *range(46, 54)],
        "dose": [99999, 0.5, np.nan] * 4,
        "town": [
            *(" new  YORK ", "ÉVRY", "Évry", "Straße", "7.0", "True", "lone", "Oslo", "", "N/A"),
            *("X", "new york city"),
        ],
        "seen": dates,
        "born": dates[::-1],
    }
    seconds = {
        name: (later[name] - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        for name in ("seen", "born")
    }
    session = export(model)
    assert [each.name for each in session.get_inputs()] == list(later)
    assert_agree(model, session, later, later | seconds)
    blank = {name: column[8:9] for name, column in later.items()}
    assert_agree(model, session, blank, blank | {name: seconds[name][8:9] for name in seconds})


def test_months_follow_the_calendar():
    graph = Graph()
    months = encoders._count(graph, "month", graph.input("seconds", np.float64, ["rows"]))
    graph.output("months", months, np.float64, ["rows"])
    days = np.arange("1600-01-01", "2401-01-01", dtype="M8[D]")
    session = onnxruntime.InferenceSession(graph.to_bytes({}))
    (found,) = session.run(None, {"seconds": days.astype("M8[s]").astype(float)})
    assert (found % 12 == days.astype("M8[M]").astype(int) % 12).all()


def test_a_matrix_keeps_its_categories_and_the_digits_that_it_needs(client, export):
    stamp = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    rows = np.column_stack([X[:, 0].astype(float) + stamp, np.arange(60) % 3, X[:, 1]])
    model = client.fit("onnx", rows, LABELS[2], mg.MaxMargin(), categorical=["1"], ignore=["2"])
    rows[:2, 1] = 9, np.nan
    assert_agree(model, export(model), rows)


@pytest.mark.parametrize("cells", [{"size": [np.nan]}, {"size": [np.inf]}, {"input_label": ["NA"]}])
def test_what_the_server_refuses_fails_by_name(client, export, cells):
    table = {"size": X[:, 0], "label": LABELS[4]}
    session = export(client.fit("onnx", table, LABELS[2], mg.MaxMargin(missing="error")))
    run(session, good := {"size": [1.0], "input_label": ["unseen"]})
    with pytest.raises(Exception, match=r"missing|infinite"):
        run(session, good | cells)


def test_later_years_and_text_that_is_noise_are_exported(client, export):
    size = np.random.default_rng(0).normal(size=240)
    table = {"size": size, "year": 2000 + np.arange(240) % 8, "note": ["as it was"] * 240}
    model = client.fit("onnx", table, size > 0, mg.MaxMargin(), text=["note"])
    assert_agree(model, export(model), table | {"year": table["year"] + 6})


def test_a_logarithm_is_exported(client, export):
    pay = np.random.default_rng(0).lognormal(5, 3, 200)
    model = client.fit("onnx", {"pay": pay}, pay > 100, mg.MaxMargin(), missing_values=[-1])
    assert model.info.features[0].reason == "uses its logarithm"
    with pytest.warns(mg.MargraveWarning):
        assert_agree(model, export(model), {"pay": np.append(pay, [0, -1, -7, np.nan, 1e30])})


def test_free_text_is_refused_by_name(client, tmp_path):
    table = {"size": X[:, 0], "review": ["good and cheap", "bad and dear", "good enough"] * 20}
    model = client.fit("onnx", table, LABELS[2], mg.MaxMargin(), text=["review"])
    with pytest.raises(mg.InvalidInput, match=r"'review'.*ONNX cannot express"):
        client.export_model(model.reference, tmp_path / "model.onnx")
    assert not any(tmp_path.iterdir())
