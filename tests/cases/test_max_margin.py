"""Max-margin problems with known answers, and inputs that break other tools, through the SDK."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import datasets
from sklearn.metrics.pairwise import rbf_kernel

import margrave as mg

X = np.array([[0.0], [1.0], [4.0], [5.0]])
Y = np.array([0, 0, 1, 1])
HARD_LINEAR = {"kernel": "linear", "C": math.inf}
_NUMBERS = itertools.count()


@pytest.fixture
def fit(client):
    def fit(rows, labels, *, weights=None, folds=0, **settings):
        name, spec = f"max-margin-case-{next(_NUMBERS)}", mg.MaxMargin(**settings)
        return client.fit(name, rows, labels, spec, sample_weight=weights, folds=folds)

    return fit


@pytest.fixture(params=[True, False], ids=["scaled", "unscaled"])
def scale(request):
    return request.param


def overlapping(count, classes, width=3, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    return random.normal(size=(classes, width))[labels] + random.normal(size=(count, width)), labels


def assert_same_decisions(model, rows, expected, tolerance=1e-5):
    np.testing.assert_allclose(model.decision_function(rows), expected, atol=tolerance)


# The reference optima were solved with Clarabel at 1e-11.


def test_iris_has_a_hard_margin_only_around_setosa(fit):
    rows, species = datasets.load_iris(return_X_y=True)
    model = fit(rows, species == 0, **HARD_LINEAR, scale=False)
    assert model.info.converged
    assert model.info.margin == pytest.approx(0.817555769, rel=1e-8)
    with pytest.raises(mg.NotSeparable):
        fit(rows[species > 0], species[species > 0], **HARD_LINEAR, scale=False)


def test_the_margin_between_threes_and_eights(fit):
    rows, digits = datasets.load_digits(return_X_y=True)
    chosen = np.isin(digits, [3, 8])
    rows, digits = rows[chosen], digits[chosen]
    linear = fit(rows, digits, **HARD_LINEAR, scale=False)
    precomputed = fit(rows @ rows.T, digits, kernel="precomputed", C=math.inf)
    assert linear.info.margin == pytest.approx(3.329492936, rel=1e-8)
    assert precomputed.info.margin == pytest.approx(3.329492936, rel=1e-8)


def test_the_thin_margin_of_breast_cancer(fit, scale):
    rows, labels = datasets.load_breast_cancer(return_X_y=True)
    rows = rows if scale else (rows - rows.mean(axis=0)) / rows.std(axis=0)
    model = fit(rows, labels, **HARD_LINEAR, scale=scale)
    assert model.info.margin == pytest.approx(0.00139984681, rel=1e-7)


@pytest.mark.parametrize(("C", "objective"), [(1, 48.8757257), (100, 2892.08851)])
def test_the_soft_optimum_of_raw_breast_cancer(fit, C, objective):
    rows, labels = datasets.load_breast_cancer(return_X_y=True)
    model = fit(rows, labels, kernel="linear", C=C, scale=False)
    hinge = np.maximum(1 - (2 * labels - 1) * (rows @ model.coef + model.intercept), 0)
    assert model.coef @ model.coef / 2 + C * hinge.sum() == pytest.approx(objective, rel=1e-8)
    assert model.info.solver.objective == pytest.approx(objective, rel=1e-8)


@pytest.mark.parametrize("unit", [1, 1e4, 1e9])
def test_the_hard_plane_is_given_in_the_inputs_units(fit, scale, unit):
    model = fit(X * unit, Y, **HARD_LINEAR, scale=scale)
    assert model.coef * unit == pytest.approx([2 / 3], rel=1e-9)
    assert model.intercept == pytest.approx(-5 / 3, rel=1e-9)
    assert model.info.margin == pytest.approx(1.5 / X.std() if scale else 1.5 * unit, rel=1e-9)
    assert model.support.tolist() == [1, 2]
    assert model.dual_coef * model.info.margin**2 == pytest.approx([-0.5, 0.5])


@pytest.mark.parametrize(
    ("kernel", "scale"),
    [*itertools.product(["linear", "rbf"], [True, False]), ("poly", True), ("sigmoid", True)],
)
def test_timestamps_and_years_give_the_same_decisions(fit, kernel, scale):
    settings = {"kernel": kernel, "scale": scale, "tol": 1e-8}
    expected = fit(X, Y, **settings).decision_function(X)
    for shift in (1.7e9, 2020):
        assert_same_decisions(fit(X + shift, Y, **settings), X + shift, expected)


def test_columns_a_million_times_apart_converge(fit, scale):
    rows = np.random.default_rng(0).normal(size=(40, 2)) * [1, 1e6]
    solver = fit(rows, np.arange(40) % 2, kernel="linear", scale=scale).info.solver
    assert solver.duality_gap <= 1e-8 * solver.objective
    assert solver.rounds < 100


def test_overlapping_classes_are_named_with_the_remedy(fit, scale):
    with pytest.raises(mg.NotSeparable, match="finite C") as raised:
        fit([[0.0], [1.0], [2.0]], [0, 1, 0], **HARD_LINEAR, scale=scale)
    assert sorted(raised.value.rows) == [0, 1, 2]


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "precomputed"])
def test_one_row_with_two_labels_has_no_hard_margin(fit, kernel, scale):
    rows = np.array([[0.0], [1.0], [1.0], [2.0]])
    rows = rbf_kernel(rows) if kernel == "precomputed" else rows
    with pytest.raises(mg.NotSeparable, match=r"1(,| and) 2") as raised:
        fit(rows, Y, kernel=kernel, C=math.inf, scale=scale)
    assert sorted(raised.value.rows) == [1, 2]


def test_the_sigmoid_kernel_has_no_margin(fit):
    with pytest.raises(mg.InvalidInput, match="finite C"):
        fit(X, Y, kernel="sigmoid", C=math.inf)
    info = fit(X, Y, kernel="sigmoid").info
    assert (info.margin, info.solver.duality_gap) == (None, None)
    assert info.solver.kkt_violation <= info.spec.tol


def test_a_huge_polynomial_is_right_or_refused(fit, scale):
    try:
        labels = fit(X * 1e3, Y, kernel="poly", degree=9, gamma=1, scale=scale).predict(X * 1e3)
    except mg.InvalidInput as error:
        labels, message = None, str(error)
    assert "scale=True" in message if labels is None else (labels == Y).all()


def test_a_narrow_kernel_is_warned_of(fit):
    with pytest.warns(mg.MargraveWarning, match="too narrow to generalise"):
        fit(X * 100, Y, gamma=1, scale=False)
    assert not fit(X * 100, Y, gamma=1).info.warnings


@pytest.mark.filterwarnings("ignore::margrave.errors.MargraveWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_column_of_tenths_is_constant(fit, kernel, scale):
    rows, labels = overlapping(7, 2)
    padded, settings = np.c_[rows, np.full(7, 0.1)], {"kernel": kernel, "scale": scale, "tol": 1e-8}
    expected = fit(rows, labels, **settings).decision_function(rows)
    assert_same_decisions(fit(padded, labels, **settings), padded, expected)


def test_three_classes_of_two_rows_have_coherent_probabilities(fit, scale):
    rows, labels = np.array([[0.0], [1], [4], [5], [8], [9]]), [0, 0, 1, 1, 2, 2]
    model = fit(rows, labels, probability=True, scale=scale)
    line = np.linspace(-3, 12, 100)[:, None]
    assert (model.predict(line) == model.predict_proba(line).argmax(axis=1)).all()
    assert (model.predict(line) == model.decision_function(line).argmax(axis=1)).all()
    assert model.predict(rows).tolist() == labels


def test_probabilities_are_refused_by_naming_the_setting(fit):
    with pytest.raises(mg.InvalidInput, match="probability=True"):
        fit(X, Y).predict_proba(X)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tied_votes_do_not_depend_on_the_classes_names(fit, kernel, scale):
    rows, labels = overlapping(60, 4, width=2)
    new, names = 2 * np.random.default_rng(1).normal(size=(500, 2)), np.array(list("cadb"))
    settings = {"kernel": kernel, "scale": scale, "tol": 1e-8}
    model = fit(rows, labels, **settings)
    votes = model.decision_function(new).round()
    assert ((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1).any()
    assert (fit(rows, names[labels], **settings).predict(new) == names[model.predict(new)]).all()


@pytest.mark.parametrize("extra", [{}, {"probability": True, "tune": True}], ids=["plain", "folds"])
def test_rows_in_reverse_order(fit, scale, extra):
    rows, labels = overlapping(45, 3)
    forward = fit(rows, labels, scale=scale, tol=1e-8, **extra)
    backward = fit(rows[::-1], labels[::-1], scale=scale, tol=1e-8, **extra)
    assert backward.classes.tolist() == [0, 1, 2]
    assert_same_decisions(backward, rows, forward.decision_function(rows))


def test_balanced_class_weights(fit, scale):
    rows, labels = overlapping(10, 2)[0], ["no"] * 8 + ["é"] * 2
    model = fit(rows, labels, class_weight="balanced", C=0.01, scale=scale)
    assert model.info.spec.class_weight == {"no": 0.625, "é": 2.5}
    assert (model.dual_coef.min(), model.dual_coef.max()) == pytest.approx((-0.00625, 0.025))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_a_weight_of_two_is_the_row_twice(fit, kernel, scale):
    rows, labels = overlapping(30, 2)
    weights = 1 + (np.arange(30) % 3 == 0)
    copies, settings = np.repeat(np.arange(30), weights), {"kernel": kernel, "scale": scale}
    expected = fit(rows[copies], labels[copies], tol=1e-8, **settings).decision_function(rows)
    assert_same_decisions(fit(rows, labels, weights=weights, tol=1e-8, **settings), rows, expected)


def test_doubling_every_row_does_not_flatter_cross_validation(fit, scale):
    rows, labels = overlapping(200, 2, width=8)
    rows = rows + 2 * np.random.default_rng(1).normal(size=rows.shape)
    once = fit(rows, labels, C=100, folds=5, scale=scale)
    twice = fit(np.tile(rows, (2, 1)), np.tile(labels, 2), C=50, folds=5, scale=scale)
    assert twice.score(rows, labels) > 0.95
    assert twice.info.cross_validation.accuracy < 0.8
    assert twice.info.cross_validation.accuracy == pytest.approx(
        once.info.cross_validation.accuracy, abs=0.01
    )


@pytest.mark.parametrize("tune", [False, True])
def test_the_parity_of_three_columns_is_learnt(fit, scale, tune):
    rows = np.random.default_rng(0).integers(2, size=(4200, 3))
    labels = rows.sum(axis=1) % 2
    model = fit(rows[:4000], labels[:4000], folds=5, tune=tune, scale=scale)
    assert model.info.cross_validation.accuracy == 1
    assert model.score(rows[4000:], labels[4000:]) == 1
    assert not model.info.warnings


def test_four_equal_fits_at_once_give_equal_models(fit):
    rows, labels = overlapping(200, 3)
    with ThreadPoolExecutor(4) as threads:
        models = list(
            threads.map(lambda _: fit(rows, labels, tune=True, probability=True), range(4))
        )
    assert len({model.decision_function(rows).tobytes() for model in models}) == 1


def test_gamma_is_stored_to_the_bit(fit, client):
    assert client.model(fit(X, Y, gamma=1 / 3e6).name).info.spec.gamma == 1 / 3e6


@pytest.mark.parametrize("C", [10, math.inf])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_more_columns_than_rows(fit, kernel, C, scale):
    rows, labels = overlapping(40, 2, width=300)
    model = fit(rows[:20], labels[:20], kernel=kernel, C=C, scale=scale)
    assert model.score(rows, labels) == 1


@pytest.mark.parametrize("extra", ["tune", "probability"])
def test_a_class_with_one_row_is_kept(fit, extra, scale):
    rows = np.r_[X, [[20.0]]]
    model = fit(rows, [0, 0, 1, 1, 2], scale=scale, C=100, **{extra: True})
    assert np.isfinite(model.decision_function(rows)).all()
    assert model.predict(rows).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_sparse_rows_give_the_model_of_dense_ones(fit, kernel, scale):
    rows, labels = overlapping(60, 3, width=6)
    rows[rows < 0.5] = 0
    sparse = csr_array(rows)
    sparse.indices, sparse.indptr = sparse.indices.astype(np.int64), sparse.indptr.astype(np.int64)
    settings = {"kernel": kernel, "scale": scale, "tol": 1e-8, "probability": True}
    dense = fit(rows, labels, **settings)
    assert_same_decisions(dense, sparse, dense.decision_function(rows), 1e-9)
    assert_same_decisions(fit(sparse, labels, **settings), rows, dense.decision_function(rows))


def test_a_search_streams_progress_and_keeps_its_table(client):
    heard, spec = [], mg.MaxMargin(C=[1, 10], gamma=[0.1, 1], class_weight={"b": 2})
    rows, labels = overlapping(100, 2)
    client.fit("max-margin-search", rows, np.array(["a", "b"])[labels], spec, progress=heard.append)
    info = client.model("max-margin-search").info
    assert "searching" in {progress.stage for progress in heard}
    assert len(info.trials) == 4
    assert [(one.C, one.gamma) for one in info.trials if one.chosen] == [
        (info.spec.C, info.spec.gamma)
    ]
    assert info.spec.class_weight == {"a": 1, "b": 2}
