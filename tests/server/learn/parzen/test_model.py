from dataclasses import replace
from decimal import MIN_EMIN, Decimal, localcontext

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import norm

from margrave.errors import InvalidInput
from margrave.specs import Parzen
from margrave_server.learn.contract import Output
from margrave_server.learn.parzen.fit import fit
from margrave_server.learn.parzen.settings import check
from tests.server.learn.parzen import oracle
from tests.server.learn.parzen.oracle import examples_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X = np.array([[0.0], [1], [4], [5]])
Y = [0, 0, 1, 1]


def answer(rows, labels, queries, sigma, weights=None, priors=None):
    model = fit(Parzen(sigma, priors), examples_of(rows, labels, weights)).classifier
    return model.predict(queries, model.outputs)


def scattered(form, classes, count=300):
    random = np.random.default_rng(classes)
    labels = random.permutation(count) % classes
    if form == "sparse":
        rows = random.normal(2, 1, (count, 90)) * (random.random((count, 90)) < 0.04)
    else:
        rows = random.normal(size=(count, 5)) + 0.7 * labels[:, None]
    # On a grid of tenths, many distances are equal but for rounding.
    rows = rows.round(1) + 30 if form == "grid" else rows
    nudged = rows[:20] + 1e-6 * random.normal(size=rows[:20].shape)
    between = (rows[:-1] + rows[1:])[:30] / 2
    far = [rows[:5] + shift for shift in (1e3, -1e6, 1e9)]
    return rows, labels, random.uniform(0.2, 3, count), np.vstack([rows[:9], nudged, between, *far])


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize("form", ["dense", "grid", "sparse"])
def test_it_matches_brute_force_at_every_width(form, classes):
    rows, labels, weights, queries = scattered(form, classes)
    box = csr_array if form == "sparse" else np.asarray
    squared = oracle.distances(queries, rows)
    for sigma in 10.0 ** np.arange(-6, 4):
        got = answer(box(rows), labels, box(queries), sigma, weights)
        logs = oracle.log_densities(queries, rows, labels, weights, sigma)
        np.testing.assert_allclose(got.log_densities, logs, rtol=1e-9, atol=1e-5)
        # Where the oracle's own rounding decides a tie, extended precision is the judge.
        exact = oracle.distances(queries.astype(np.longdouble), rows) if sigma < 1e-4 else squared
        exact = (exact - exact.min(axis=1, keepdims=True)).astype(float)
        expected = oracle.posteriors(exact, labels, weights, sigma)
        np.testing.assert_allclose(got.probabilities, expected, atol=2e-5)
        assert (got.labels == got.probabilities.argmax(axis=1)).all()
        tops = got.decisions > 0 if classes == 2 else got.decisions.argmax(axis=1)
        assert (got.labels == tops).all()


@pytest.mark.parametrize("form", ["dense", "grid", "sparse"])
def test_the_float32_shortcut_changes_no_label(form):
    rows, labels, weights, queries = scattered(form, 2, count=900)
    # Closing in on the boundary, from pairs of rows on its two sides.
    model = fit(Parzen(0.7), examples_of(rows, labels, weights)).classifier
    sides = model.predict(rows, Output.NONE).labels
    low, high, close = rows[sides == 0][:30], rows[sides == 1][:30], []
    for _ in range(40):
        close.append((low + high) / 2)
        beyond = model.predict(close[-1], Output.DECISIONS).labels[:, None]
        low, high = np.where(beyond, low, close[-1]), np.where(beyond, close[-1], high)
    queries = np.vstack([queries, *close, rows[:1] + 1e100])
    for sigma in (1e-6, 1e-3, 0.05, 0.2, 0.7, 30, 1e3, 1e30):
        model = replace(model, sigma=sigma)
        quick, exact = (
            model.predict(queries, asked)
            for asked in (Output.PROBABILITIES, model.outputs & ~Output.POINT_SCORES)
        )
        assert (quick.labels == exact.labels).all()
        np.testing.assert_allclose(quick.probabilities, exact.probabilities, atol=2e-5)
        np.testing.assert_allclose(quick.probabilities.sum(axis=1), 1, rtol=1e-12)
        assert sigma != 0.7 or (quick.probabilities != exact.probabilities).any()


@pytest.mark.parametrize("form", ["grid", "sparse"])
def test_a_few_rows_of_a_large_model_get_the_same_answers(form):
    rows, labels, weights, queries = scattered(form, 3, count=6000)
    for sigma in (0.02, 0.5):
        model = fit(Parzen(sigma), examples_of(rows, labels, weights)).classifier
        exact = model.predict(queries, model.outputs)
        for start in range(0, len(queries), 3):
            few = model.predict(queries[start : start + 3], Output.PROBABILITIES)
            assert (few.labels == exact.labels[start : start + 3]).all()
            np.testing.assert_allclose(
                few.probabilities, exact.probabilities[start : start + 3], atol=1e-9
            )
    # Near rows need no logs, and far ones do.
    plain = model._plain_sums.posteriors(queries[[0, -1]], single=False)
    assert np.isnan(plain[:, 0]).tolist() == [False, True]


@pytest.mark.parametrize("classes", [2, 4])
def test_decisions_are_log_odds(classes):
    rows, labels, weights, queries = scattered("dense", classes)
    got = answer(rows, labels, queries[:50], 1.0, weights)
    odds = np.log(got.probabilities / (1 - got.probabilities))
    np.testing.assert_allclose(got.decisions, odds[:, 1] if classes == 2 else odds, atol=1e-9)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_answers_are_the_same_to_the_bit_in_any_batch(form):
    rows, labels, weights, _ = scattered(form, 11, count=1500)
    model = fit(Parzen(0.4), examples_of(rows, labels, weights)).classifier
    queries = rows[:330] * 1.1
    whole = model.predict(queries, model.outputs)
    for part in (slice(7, 8), slice(0, 33), slice(100, 190), slice(100, 320)):
        alone = model.predict(queries[part], model.outputs)
        for output in ("labels", "decisions", "probabilities", "log_densities"):
            np.testing.assert_array_equal(getattr(alone, output), getattr(whole, output)[part])


@pytest.mark.parametrize("sigma", [5e-324, 1e-200, 1e-9, 1e200, 1.7e308])
@pytest.mark.parametrize("labels", [Y, [0, 1, 2, 2]])
def test_no_width_or_outlier_gives_nan(sigma, labels):
    got = answer(X, labels, np.array([[0.0], [0.4], [2.5], [4.2], [1e150], [-1e150]]), sigma)
    assert np.isfinite(got.decisions).all()
    assert np.isfinite(got.log_densities).all()
    assert got.point_scores is None or not np.isnan(got.point_scores).any()
    np.testing.assert_allclose(got.probabilities.sum(axis=1), 1)
    if sigma < 1:
        assert got.labels[[0, 1, 3]].tolist() == [0, 0, labels[2]]


def test_equal_posteriors_go_to_the_first_class():
    for labels in (Y, Y[::-1]):
        got = answer(X, labels, np.array([[2.5]]), 1.3)
        assert (got.labels[0], got.decisions[0], got.probabilities[0, 0]) == (0, 0, 0.5)


def exact_log_score(x, sigma):
    with localcontext(prec=80, Emin=MIN_EMIN):
        terms = [(-((Decimal(x) - int(z)) ** 2) / 2 / Decimal(sigma) ** 2).exp() for z in X[:, 0]]
        difference = abs(terms[0] + terms[1] - terms[2] - terms[3]) / 4
        return float(difference.ln()) - np.log(2 * np.pi * sigma**2) / 2


@pytest.mark.parametrize("box", [np.asarray, csr_array])
@pytest.mark.parametrize("sigma", [1e-3, 0.5, 3.0, 1e3, 1e7])
def test_point_scores_are_exact_where_the_classes_nearly_cancel(box, sigma):
    points = [-3.0, 1.0, 2.4, 2.5 + 1e-6, 2.5 - 1e-11]
    got = answer(box(X), Y, np.array([*points, 2.5])[:, None], sigma).point_scores
    expected = [exact_log_score(x, sigma) for x in points]
    np.testing.assert_allclose(got[:-1], expected, rtol=1e-12, atol=1e-6)
    assert got[-1] == -np.inf


def test_a_point_score_sees_past_a_pair_that_cancels():
    got = answer(np.array([[-1.0], [1], [9]]), [0, 1, 1], np.zeros((1, 1)), 0.01).point_scores
    assert got[0] == pytest.approx(-81 / 2e-4 - np.log(3 * np.sqrt(2 * np.pi) * 0.01), abs=1e-6)


def test_priors_weigh_the_densities_and_leave_them_alone():
    rows, labels, weights, queries = scattered("dense", 3)
    plain = answer(rows, labels, queries[:40], 0.8, weights)
    for given, priors in (((1.0, 2.0, 7.0), [0.1, 0.2, 0.7]), ("balanced", 1.0)):
        got = answer(rows, labels, queries[:40], 0.8, weights, given)
        joint = np.exp(plain.log_densities) * priors
        np.testing.assert_allclose(got.probabilities, joint / joint.sum(axis=1, keepdims=True))
        np.testing.assert_allclose(got.log_densities, plain.log_densities)


def test_a_weight_of_two_is_the_row_twice():
    weighted = answer(X, Y, X + 0.3, 1.5, [1, 2, 1, 1])
    repeated = answer(X[[0, 1, 1, 2, 3]], [0, 0, 0, 1, 1], X + 0.3, 1.5)
    for output in ("decisions", "log_densities", "point_scores"):
        np.testing.assert_allclose(getattr(weighted, output), getattr(repeated, output))


def test_twenty_rows_of_800_columns_have_finite_densities():
    rows = np.random.default_rng(0).normal(size=(30, 800))
    got = answer(rows[:20], np.arange(20) % 2, rows, None)
    assert np.isfinite(got.log_densities).all()
    np.testing.assert_allclose(got.probabilities.sum(axis=1), 1)


def test_no_rows_get_no_answers():
    assert answer(X, [0, 1, 2, 2], X[:0], 1.0).probabilities.shape == (0, 3)


@pytest.mark.parametrize("sigma", [0.0, -1.0, np.nan, np.inf])
def test_a_bad_width_is_refused(sigma):
    with pytest.raises(InvalidInput, match="sigma must be"):
        check(Parzen(sigma))


@pytest.mark.parametrize(
    "change",
    [
        {"labels": np.array([0, 1, 0, 1])},
        {"labels": np.array([0, 0, 2, 2])},
        {"masses": np.full(3, 0.25)},
        {"masses": np.zeros(4)},
        {"centres": X * np.nan},
        {"sigma": 0.0},
    ],
)
def test_a_record_that_contradicts_itself_is_refused(change):
    model = fit(Parzen(1.0), examples_of(X, Y)).classifier
    assert model.predict(X, Output.NONE).labels.tolist() == Y
    with pytest.raises(ValueError, match=r"centres|mass"):
        replace(model, **change)


def test_a_feature_weight_divides_its_columns_width():
    rows, labels, _, queries = scattered("dense", 2)
    weights = np.array([2.0, 0.5, 1.0, 1.0, 0.0])
    table = replace(examples_of(rows, labels), feature_weights=weights)
    model = fit(Parzen(0.8, feature_weights=dict(enumerate(weights))), table).classifier
    terms = norm.pdf(queries[:20, None, :4], rows[:, :4], 0.8 / weights[:4]).prod(axis=2)
    expected = np.log([terms[:, labels == one].mean(axis=1) for one in (0, 1)]).T
    found = model.predict(queries[:20], Output.LOG_DENSITIES).log_densities
    np.testing.assert_allclose(found, expected)


def test_learnt_weights_see_through_columns_of_noise():
    rows = np.random.default_rng(0).normal(size=(700, 12))
    labels = rows[:, 0] * rows[:, 1] + rows[:, 0] > 0
    table = examples_of(rows[:200], labels[:200])
    plain, learnt = fit(Parzen(), table), fit(Parzen(feature_weights="learn"), table)
    before, after = (
        np.mean(one.classifier.predict(rows[200:], Output.NONE).labels == labels[200:])
        for one in (plain, learnt)
    )
    weights = list(learnt.spec.feature_weights.values())
    assert min(weights[:2]) > 2 * max(weights[2:])
    assert after > before + 0.1
