"""Many classes of wide, sparse rows, where each class is set against the rest."""

import math

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from margrave.specs import MaxMargin
from margrave_server.learn.contract import Output
from margrave_server.learn.max_margin.fit import fit
from margrave_server.learn.max_margin.linear_solver import class_pairs
from tests.server.learn.max_margin.samples import examples

CLASSES, WORDS = 8, 200


def texts(count, seed, width=200_000):
    """Each topic favours a few words. The columns past `WORDS` are empty."""
    topics = np.arange(count) % CLASSES
    chances = np.where(np.arange(WORDS) % CLASSES == topics[:, None], 0.25, 0.04)
    random = np.random.default_rng(seed)
    rows = csr_array((random.random(chances.shape) < chances) * random.random(chances.shape))
    rows.resize(count, width)
    return rows, topics


def test_decisions_are_differences_of_scikit_learns_one_against_the_rest():
    (X, y), (unseen, _) = texts(120, 0), texts(200, 1)
    fitted = fit(MaxMargin("linear", C=0.5), examples(X, y))
    assert "one-vs-rest" in fitted.solver.method
    peer = OneVsRestClassifier(SVC(kernel="linear", C=0.5, tol=1e-9)).fit(X[:, :WORDS].toarray(), y)
    expected = peer.decision_function(unseen[:, :WORDS].toarray())
    earlier, later = np.triu_indices(CLASSES, 1)
    found = fitted.classifier.surface.pair_decisions(unseen, exact=True)
    np.testing.assert_allclose(found, expected[:, later] - expected[:, earlier], atol=1e-5)
    labels = fitted.classifier.predict(unseen, Output.NONE).labels
    np.testing.assert_array_equal(labels, expected.argmax(axis=1))


def test_a_search_and_probabilities_work():
    (X, y), (unseen, truth) = texts(160, 0), texts(400, 1)
    fitted = fit(MaxMargin("linear", C=[0.5, 5], probability=True), examples(X, y))
    assert max(trial.error for trial in fitted.trials) < 0.35
    answers = fitted.classifier.predict(unseen, Output.PROBABILITIES)
    accuracy = np.mean(answers.labels == truth)
    peer = OneVsRestClassifier(SVC(kernel="linear", C=fitted.spec.C)).fit(X[:, :WORDS].toarray(), y)
    assert accuracy > peer.score(unseen[:, :WORDS].toarray(), truth) - 0.03
    assert answers.probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.15)


@pytest.mark.parametrize(("C", "width"), [(math.inf, 200_000), (1, WORDS)])
def test_hard_margins_and_narrow_rows_stay_in_pairs(C, width):
    assert "rest" not in fit(MaxMargin("linear", C), examples(*texts(120, 0, width))).solver.method


def test_the_values_decide_and_not_their_container(monkeypatch):
    monkeypatch.setattr(class_pairs, "_SMALL_CELLS", 0)
    X, y = texts(120, 0, 1000)
    sparse, dense = (fit(MaxMargin("linear"), examples(rows, y)) for rows in (X, X.toarray() + 1))
    assert "rest" in dense.solver.method
    assert dense.solver.objective == pytest.approx(sparse.solver.objective)
    full = np.random.default_rng(0).normal(size=(16, 1000))
    assert "rest" not in fit(MaxMargin("linear"), examples(full, y[:16])).solver.method
