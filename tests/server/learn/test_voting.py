from itertools import combinations

import numpy as np
import pytest

from margrave_server.learn.voting import count_classes, own_pairs, vote


def against_each_other(classes, seed):
    """(rows, k, k): how far the second class is ahead of the first. A tenth are exact draws."""
    random = np.random.default_rng(seed)
    shape = 200, classes, classes
    upper = np.triu(random.normal(size=shape) * (random.random(shape) < 0.9), 1)
    return upper - upper.transpose(0, 2, 1)


def by_pair(table):
    return table[:, *np.triu_indices(table.shape[1], 1)]


@pytest.mark.parametrize("classes", [3, 4, 105])
def test_most_votes_win_and_ties_go_by_margin(classes):
    table = against_each_other(classes, 0)
    answers = vote(by_pair(table))
    votes, margins = np.sign(table).sum(axis=1), table.sum(axis=1)
    leaders = votes == votes.max(axis=1, keepdims=True)
    assert (leaders.sum(axis=1) > 1).any()
    assert (answers.labels == np.where(leaders, margins, -np.inf).argmax(axis=1)).all()
    assert (answers.labels == answers.decisions.argmax(axis=1)).all()


def test_renaming_the_classes_changes_no_decision():
    table, order = against_each_other(4, 1), [2, 0, 3, 1]
    renamed = vote(by_pair(table[:, order][:, :, order]))
    np.testing.assert_allclose(renamed.decisions, vote(by_pair(table)).decisions[:, order])


def test_two_classes_keep_their_decision_and_a_draw_goes_to_the_first():
    answers = vote(np.array([[-2.0], [0.0], [1e-300]]))
    assert answers.labels.tolist() == [0, 0, 1]
    assert answers.decisions.tolist() == [-2.0, 0.0, 1e-300]


def test_pairs_are_numbered_as_combinations():
    pairs = list(combinations(range(5), 2))
    assert count_classes(len(pairs)) == 5
    for one, numbers in enumerate(own_pairs(5)):
        assert [pairs[number] for number in numbers] == [pair for pair in pairs if one in pair]


@pytest.mark.parametrize("pairs", [0, 2, 5])
def test_a_count_of_pairs_that_fits_no_classes_is_refused(pairs):
    with pytest.raises(ValueError, match="pairs"):
        count_classes(pairs)
