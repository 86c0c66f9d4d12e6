"""Small seeded problems for the tests of a whole fit."""

import numpy as np

from margrave_server.learn.contract import Examples, Output


def blobs(count, classes, width=4, seed=0):
    """Overlapping Gaussian classes, whose centres are the same for every seed."""
    centres = np.random.default_rng(99).normal(size=(classes, width))
    labels = np.arange(count) % classes
    return centres[labels] + np.random.default_rng(seed).normal(size=(count, width)), labels


def examples(rows, labels, weights=None):
    classes, places = np.unique(labels, return_inverse=True)
    weights = np.ones(len(places)) if weights is None else weights
    return Examples(rows, places, tuple(classes.tolist()), weights, np.arange(len(places)))


def decisions(fitted, rows):
    return fitted.classifier.predict(rows, Output.DECISIONS).decisions
