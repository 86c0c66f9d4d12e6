import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from margrave.results.sweep import SweepStep
from margrave.specs import Parzen
from margrave_server.learn.contract import Output
from margrave_server.learn.parzen import fit as fitting
from margrave_server.learn.parzen.fit import fit
from margrave_server.learn.parzen.leave_one_out import LeaveOneOut, best_sigma
from margrave_server.learn.work import Supervisor, supervised
from tests.server.learn.parzen import oracle
from tests.server.learn.parzen.oracle import examples_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def blobs(count=400, classes=2, width=4):
    random = np.random.default_rng(count)
    labels = random.permutation(count) % classes
    return random.normal(size=(count, width)) + random.normal(size=(classes, width))[labels], labels


def leave_one_out(examples, sigmas):
    return LeaveOneOut.of(examples).sweep(sigmas)


def figures(steps):
    return np.array([(step.loo_error, step.loo_log_loss, step.train_error) for step in steps])


@pytest.mark.parametrize(
    ("count", "classes", "span", "box"),
    [
        (700, 2, 0, np.asarray),
        (333, 5, 1, np.asarray),
        (90, 3, 30, np.asarray),
        (200, 2, 1, csr_array),
    ],
)
def test_it_matches_brute_force_in_the_order_given(count, classes, span, box):
    rows, labels = blobs(count, classes, width=40 if box is csr_array else 4)
    random = np.random.default_rng(1)
    rows = rows * (random.random(rows.shape) < 0.25) if box is csr_array else rows
    weights = 10.0 ** random.uniform(-span, span, count)
    sigmas = [0.3, 1e3, 1e-6, 0.05, 2.0, 0.3, 1e5, 1e-2]
    steps = leave_one_out(examples_of(box(rows), labels, weights), sigmas)
    expected = [oracle.sweep_figures(rows, labels, weights, sigma) for sigma in sigmas]
    assert [step.sigma for step in steps] == sigmas
    np.testing.assert_allclose(figures(steps), expected, atol=1e-6)


def test_ties_go_to_the_first_class():
    rows, labels = np.arange(6.0)[:, None], np.array([1, 1, 1, 0, 0, 1])
    # Rows 2, 3 and 4 lie between the classes. Only row 2 loses that tie, and row 5 is wrong.
    assert leave_one_out(examples_of(rows, labels), [0.01])[0].loo_error == pytest.approx(2 / 6)


def test_extreme_widths_and_a_class_of_one_row_give_no_nan():
    rows, labels = blobs(40)
    labels[0] = 2
    for sigmas in ([1e-300, 1.0, 1e300], [1e-300], [1e300], [1e-3, 1.0]):
        got = figures(leave_one_out(examples_of(rows, labels), sigmas))
        assert np.isfinite(got).all()
        assert (got[:, 0] >= 1 / 40).all()
    model = fit(Parzen(), examples_of(rows, labels)).classifier
    assert model.class_count == 3


def test_the_best_width_is_the_widest_with_the_least_loss():
    losses = {4.0: 0.5, 1.0: 0.2, 2.0: 0.2, 0.5: 0.3}
    assert best_sigma([SweepStep(sigma, 0, loss, 0) for sigma, loss in losses.items()]) == 2


def test_the_default_range_falls_and_brackets_the_best_width():
    examples = examples_of(*blobs())
    sigmas = LeaveOneOut.of(examples).default_sigmas()
    assert (np.diff(sigmas) < 0).all()
    fitted = fit(Parzen(), examples)
    assert [trial.sigma for trial in fitted.trials] == sigmas.tolist()
    assert [trial.sigma for trial in fitted.trials if trial.chosen] == [fitted.spec.sigma]
    assert sigmas[-3] < fitted.spec.sigma == best_sigma(leave_one_out(examples, sigmas)) < sigmas[2]


@pytest.mark.parametrize(
    ("rows", "labels"), [blobs(), (np.array([[0.0], [1], [4], [5]]), np.array([0, 0, 1, 1]))]
)
def test_the_chosen_width_follows_the_scale_and_nothing_else(rows, labels):
    def chosen(rows, labels):
        return fit(Parzen(), examples_of(rows, labels)).spec.sigma

    sigma = chosen(rows, labels)
    assert chosen(rows * 1e3, labels) == pytest.approx(1e3 * sigma)
    assert chosen(rows + 1.7e9, labels) == pytest.approx(sigma, rel=1e-4)
    assert chosen(rows[::-1], 1 - labels[::-1]) == pytest.approx(sigma)
    assert chosen(rows[1:], 1 - labels[1:]) == pytest.approx(chosen(rows[1:], labels[1:]))


def test_a_doubled_table_gets_the_same_figures():
    rows, labels = blobs()
    once = fit(Parzen(), examples_of(rows, labels))
    twice = fit(Parzen(), examples_of(np.tile(rows, (2, 1)), np.tile(labels, 2)))
    assert twice.spec.sigma == pytest.approx(once.spec.sigma)
    assert [t.error for t in twice.trials] == pytest.approx([t.error for t in once.trials])


def test_rows_that_repeat_by_nature_leave_alone():
    rows = np.random.default_rng(0).integers(2, size=(4000, 3)).astype(float)
    labels = rows.sum(axis=1) % 2
    fitted = fit(Parzen(), examples_of(rows, labels))
    assert [trial.error for trial in fitted.trials if trial.chosen] == [0]
    assert (fitted.classifier.predict(rows[:50], Output.NONE).labels == labels[:50]).all()


def test_equal_rows_still_get_a_width():
    assert 0 < fit(Parzen(), examples_of(np.ones((6, 2)), [0, 1] * 3)).spec.sigma < np.inf


def test_a_large_fit_tests_a_sample_against_all_the_rows(monkeypatch):
    examples = examples_of(*blobs(2000))
    whole = fit(Parzen(), examples)
    monkeypatch.setattr(fitting, "_MOST_TESTED", 700)
    sampled = fit(Parzen(), examples)
    assert (whole.trials[0].rows, sampled.trials[0].rows) == (2000, 700)
    assert [t.loss for t in sampled.trials] == pytest.approx(
        [t.loss for t in whole.trials], abs=0.1
    )


def test_memory_is_far_below_a_matrix_of_distances():
    examples = examples_of(*blobs(6000))
    leave_one_out(examples.take(np.arange(50)), [0.5])
    tracemalloc.start()
    leave_one_out(examples, [0.5, 1.0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 10


def test_a_cancel_stops_it():
    class Impatient(Supervisor):
        checks = 0

        def checkpoint(self):
            self.checks += 1
            if self.checks > 5:
                raise TimeoutError

    with supervised(Impatient()), pytest.raises(TimeoutError):
        leave_one_out(examples_of(*blobs(3000)), [1.0])


@pytest.mark.parametrize("column", ["groups", "timestamps"])
def test_a_group_or_a_block_of_time_leaves_whole(column):
    rows, labels = blobs(150, 3)
    ids = np.arange(150) // 30
    got = leave_one_out(replace(examples_of(rows, labels), **{column: ids}), [0.1, 1.0])
    squared = np.where(ids[:, None] == ids, np.inf, oracle.distances(rows, rows))
    for step in got:
        expected = oracle.posteriors(squared, labels, np.ones(150), step.sigma).argmax(axis=1)
        assert step.loo_error == pytest.approx(np.mean(expected != labels))


@pytest.mark.parametrize("column", ["groups", "order"])
@pytest.mark.parametrize("one_for_each_class", [False, True])
def test_rows_leave_singly_where_no_class_spans_two_groups(column, one_for_each_class):
    rows, labels = blobs(60)
    examples = examples_of(rows, labels)
    grouped = replace(examples, **{column: labels * one_for_each_class})
    assert fit(Parzen(), grouped).trials == fit(Parzen(), examples).trials


def test_a_table_of_counts_leaves_one_observation_at_a_time():
    random = np.random.default_rng(0)
    rows, labels = random.integers(2, size=(30, 3)) * 1.0, random.integers(2, size=30)
    counts = random.integers(1, 9, 30)
    got = leave_one_out(examples_of(rows, labels, counts), [0.3, 1.0])
    expanded = rows.repeat(counts, axis=0), labels.repeat(counts), np.ones(counts.sum())
    expected = [oracle.sweep_figures(*expanded, sigma) for sigma in (0.3, 1.0)]
    np.testing.assert_allclose(figures(got), expected, atol=1e-6)
