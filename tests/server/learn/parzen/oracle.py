"""Parzen figures by float64 brute force on direct differences."""

import numpy as np
from scipy.special import logsumexp

from margrave_server.learn.contract import Examples


def examples_of(rows, labels, weights=None):
    labels = np.asarray(labels, np.int64)
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, float)
    return Examples(rows, labels, tuple(range(labels.max() + 1)), weights, np.arange(len(labels)))


def distances(queries, rows):
    return ((queries[:, None] - rows) ** 2).sum(axis=2)


def log_sums(squared, labels, weights, sigma):
    logs = np.log(weights) - squared / (2 * sigma**2)
    return np.column_stack([logsumexp(logs[:, labels == c], axis=1) for c in np.unique(labels)])


def posteriors(squared, labels, weights, sigma):
    logs = log_sums(squared - squared.min(axis=1, keepdims=True), labels, weights, sigma)
    return np.exp(logs - logsumexp(logs, axis=1, keepdims=True))


def log_densities(queries, rows, labels, weights, sigma):
    logs = log_sums(distances(queries, rows), labels, weights, sigma)
    normaliser = rows.shape[1] / 2 * np.log(2 * np.pi * sigma**2)
    return logs - np.log(np.bincount(labels, weights)) - normaliser


def sweep_figures(rows, labels, weights, sigma):
    """The leave-one-out error and log loss, and the training error."""
    squared = distances(rows, rows)
    in_place = posteriors(squared, labels, weights, sigma)
    np.fill_diagonal(squared, np.inf)
    left_out = posteriors(squared, labels, weights, sigma)
    losses = -np.log(np.maximum(left_out[np.arange(len(rows)), labels], 0.01))
    figures = [left_out.argmax(axis=1) != labels, losses, in_place.argmax(axis=1) != labels]
    return np.average(figures, axis=1, weights=weights)
