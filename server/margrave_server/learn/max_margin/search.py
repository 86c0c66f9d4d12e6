"""A cross-validated search for C and gamma."""

from collections.abc import Sequence

import numpy as np

from margrave.results.model import Trial
from margrave_server.learn.arrays import Indices
from margrave_server.learn.folds import split
from margrave_server.learn.max_margin.problem import Problem
from margrave_server.learn.voting import vote
from margrave_server.learn.work import report, spread


def search(
    problem: Problem, Cs: Sequence[float], gammas: Sequence[float | None]
) -> tuple[Trial, ...]:
    examples = problem.examples
    folds = split(examples, 5)
    if not folds:
        return ()
    wrong = np.zeros((len(gammas), len(Cs)))
    for done, fold in enumerate(folds):
        report("searching", done / len(folds))
        wrong += spread(_wrong_along_path, (problem, Cs, fold), gammas)
    tested = np.concatenate([held_out for _, held_out in folds])
    errors = wrong / examples.weights[tested].sum()
    return tuple(
        Trial(
            C=Cs[c],
            gamma=gammas[g],
            error=float(error),
            rows=len(tested),
            chosen=bool(place == errors.argmin()),
        )
        for place, ((g, c), error) in enumerate(np.ndenumerate(errors))
    )


def _wrong_along_path(
    shared: tuple[Problem, Sequence[float], tuple[Indices, Indices]], gamma: float | None
) -> list[float]:
    problem, Cs, (training, held_out) = shared
    part, unseen = problem.on(training), problem.examples.take(held_out)
    solutions, wrong = None, []
    for C in Cs:
        part = part.at(C, gamma)
        solutions = part.solve(solutions)
        labels = vote(part.surface(solutions).pair_decisions(unseen.rows)).labels
        wrong.append(float(unseen.weights @ (labels != unseen.labels)))
    return wrong
