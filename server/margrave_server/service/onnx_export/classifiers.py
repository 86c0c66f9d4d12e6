"""Each kind of classifier as nodes, from prepared rows to its answers."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from margrave_server.learn.max_margin.coupling import LEAST_PROBABILITY, SUREST_LOG_ODDS
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.parzen.class_sums import gammas_of
from margrave_server.learn.parzen.model import ParzenClassifier
from margrave_server.service.onnx_export.graph import Graph, Value, not_expressible
from margrave_server.service.onnx_export.kernels import products, squared_distances
from margrave_server.service.onnx_export.surfaces import decide

# How near an output is to the server's, in absolute terms or as a share of its size.
_TOLERANCE = 1e-5


class Scores(NamedTuple):
    """`labels` is (n,) positions in the classes. `values` is (n, k), or (n,) for one decision."""

    labels: Value
    values: Value


@singledispatch
def classify(classifier: object, graph: Graph, rows: Value) -> Scores:
    raise not_expressible(f"a {type(classifier).__name__}")


@classify.register
def _max_margin(classifier: MaxMarginClassifier, graph: Graph, rows: Value) -> Scores:
    g, classes = graph, classifier.class_count
    if classifier.column_scales is not None:
        rows = g.Mul(rows, classifier.column_scales)
    # A probability moves by at most a quarter of its log-odds, and its tolerance is relative too.
    slack = 5 / max(classifier.inverse_temperature, 1) if classifier.inverse_temperature else 1
    values = decide(classifier.surface, g, rows, slack * _TOLERANCE)
    if classifier.inverse_temperature is None:
        if classifier.one_vs_rest and classes > 2:
            return _largest(g, values)
        return _vote(g, values, classes, first_wins_ties=classifier.first_wins_ties)
    if classes == 2:
        log_odds = g.Mul(g.Add(values, float(classifier.threshold_log_odds)), [0.0, 1.0])
        return Scores(_vote(g, values, 2).labels, g.Softmax(log_odds))
    if not classifier.one_vs_rest:
        values = g.Mul(_couple(g, values, classes), float(classifier.inverse_temperature))
    return _largest(g, g.Softmax(values))


@classify.register
def _parzen(classifier: ParzenClassifier, graph: Graph, rows: Value) -> Scores:
    g, count = graph, len(classifier.labels)
    if classifier.column_scales is not None:
        rows = g.Mul(rows, classifier.column_scales)
    gamma = float(gammas_of(np.array(classifier.sigma)))
    members = csr_array((classifier.masses, (classifier.labels, np.arange(count))))

    def sums(g: Graph, block: Value) -> Value:
        powers = squared_distances(g, block, classifier.centres, -gamma)
        # Measured from the nearest centre, so that a tiny width leaves one term finite.
        powers = g.cast(g.Sub(powers, g.ReduceMax(powers, [1])), np.float32)
        return products(g, g.cast(g.Exp(powers), np.float64), members)

    shares = g.in_blocks(rows, count, sums)
    return _largest(g, g.Div(shares, g.ReduceSum(shares, [1])))


def _largest(graph: Graph, values: Value) -> Scores:
    return Scores(graph.ArgMax(values, axis=1, keepdims=0), values)


def _vote(
    graph: Graph, pair_decisions: Value, classes: int, *, first_wins_ties: bool = False
) -> Scores:
    """As `learn.voting.vote`."""
    if classes == 2:
        decisions = graph.take(pair_decisions, 0)
        return Scores(graph.cast(graph.Greater(decisions, 0.0), np.int64), decisions)
    g, (earlier, later) = graph, np.triu_indices(classes, 1)
    pairs = np.arange(len(later))
    sides = csr_array(
        (np.repeat([-1.0, 1.0], len(pairs)), (np.append(earlier, later), np.tile(pairs, 2)))
    )
    wins = g.Mul(g.Add(products(g, g.Sign(pair_decisions), sides), classes - 1.0), 0.5)
    margins = products(g, pair_decisions, sides)
    decisions = g.Add(wins, g.Div(margins, g.Mul(g.Add(g.Abs(margins), 1.0), 4.0)))
    return Scores(_largest(g, wins if first_wins_ties else decisions).labels, decisions)


def _couple(graph: Graph, pair_log_odds: Value, classes: int) -> Value:
    """As `learn.max_margin.coupling.class_scores`."""
    g, (earlier, later), identity = graph, np.triu_indices(classes, 1), np.eye(classes)
    places = np.zeros((classes, classes), np.int64)
    places[earlier, later] = places[later, earlier] = np.arange(len(later))
    log_odds = g.take(g.Min(g.Max(pair_log_odds, -SUREST_LOG_ODDS), SUREST_LOG_ODDS), places)
    signs = np.sign(np.subtract.outer(np.arange(classes), np.arange(classes))).astype(np.float64)
    defeats = g.Div(1 - identity, g.Add(g.Exp(g.Mul(log_odds, signs)), 1.0))
    system = g.Sub(1.0, g.Mul(defeats, g.Transpose(defeats, perm=[0, 2, 1])))
    system = g.Add(system, g.Mul(g.ReduceSumSquare(defeats, [2]), identity))
    # ONNX has no linear solver. The system is positive definite, so Gauss-Jordan needs no pivoting.
    system = g.Pad(system, [0, 0, 0, 0, 0, 1], 1.0)
    for at in range(classes):
        row = g.take(system, [at])
        multiples = g.Sub(g.take(system, [at], 2), identity[:, [at]])
        system = g.Sub(system, g.Mul(multiples, g.Div(row, g.take(row, [at], 2))))
    shares = g.take(system, classes, 2)
    return g.Log(g.Max(g.Div(shares, g.ReduceSum(shares, [1])), LEAST_PROBABILITY))
