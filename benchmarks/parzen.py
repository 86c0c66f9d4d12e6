"""Parzen probabilities and the leave-one-out sweep, against tiled NumPy and KernelDensity."""

import tempfile

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import KernelDensity

import margrave as mg
from benchmarks.common import load, parser, print_header, print_ratios, print_row, timed

SETS = ("phoneme", "cod-rna", "letter", "ijcnn1_val", "covtype15k", "adult", "usps", "mnist10k")
TILE = 64


class TiledNumPy:
    """Float64: a matrix product for 64 queries at a time, then log-sum-exp in place."""

    def __init__(self, X, y):
        order = np.argsort(y, kind="stable")
        self.rows, self.labels = X[order], np.unique(y, return_inverse=True)[1][order]
        self.half_norms = (self.rows**2).sum(axis=1) / 2
        self.starts = np.flatnonzero(np.diff(self.labels, prepend=-1))

    def closeness(self, queries):
        """−‖x − z‖² / 2, less a term that is the same for every z."""
        tile = queries @ self.rows.T
        tile -= self.half_norms
        return tile

    def posteriors(self, shifted, sigma, out):
        np.exp(np.multiply(shifted, sigma**-2, out=out), out=out)
        sums = np.add.reduceat(out, self.starts, axis=1)
        return sums / sums.sum(axis=1, keepdims=True)

    def predict_proba(self, queries, sigma):
        parts = []
        for start in range(0, len(queries), TILE):
            tile = self.closeness(queries[start : start + TILE])
            tile -= tile.max(axis=1, keepdims=True)
            parts.append(self.posteriors(tile, sigma, tile))
        return np.vstack(parts)

    def log_losses(self, sigmas):
        totals = np.zeros(len(sigmas))
        for start in range(0, len(self.rows), TILE):
            tile = self.closeness(self.rows[start : start + TILE])
            own = np.arange(len(tile))
            tile[own, start + own] = -np.inf
            tile -= tile.max(axis=1, keepdims=True)
            scratch = np.empty_like(tile)
            for at, sigma in enumerate(sigmas):
                right = self.posteriors(tile, sigma, scratch)[own, self.labels[start + own]]
                totals[at] -= np.log(np.maximum(right, 0.01)).sum()
        return totals / len(self.rows)


def distinct(X, y):
    """Margrave leaves a row's copies out with it, so the sides agree only without copies."""
    firsts = np.sort(np.unique(X, axis=0, return_index=True)[1])
    return X[firsts], y[firsts]


def kernel_density_seconds(X, y, queries, sigma, tried):
    """Its time for all the queries, from that for the first few: it takes them one by one."""
    parts = [X[y == label] for label in np.unique(y)]
    fitted = [(KernelDensity(bandwidth=sigma).fit(part), len(part)) for part in parts]

    def predict():
        logs = [density.score_samples(queries[:tried]) + np.log(n) for density, n in fitted]
        return softmax(np.column_stack(logs), axis=1)

    return timed(predict, repeats=1)[0] * len(queries) / len(queries[:tried])


def compare_predictions(client, X, y, queries, tried):
    model = client.fit("bayes", X, y, mg.Parzen(scale=False))
    sigma, peer = model.info.sigma, TiledNumPy(X, y)
    ours, got = timed(lambda: model.predict_proba(queries))
    tiled, expected = timed(lambda: peer.predict_proba(queries, sigma))
    tree = kernel_density_seconds(X, y, queries, sigma, tried)
    return ours, tiled, tree, float(abs(got - expected).max())


def compare_sweeps(client, X, y):
    ours, sweep = timed(lambda: client.sigma_sweep(X, y, scale=False))
    sigmas = [step.sigma for step in sweep.steps]
    tiled, expected = timed(lambda: TiledNumPy(X, y).log_losses(sigmas), repeats=1)
    return ours, tiled, float(abs([step.loo_log_loss for step in sweep.steps] - expected).max())


def main():
    arguments = parser(__doc__, SETS)
    arguments.add_argument("--rows", type=int, default=15_000, help="the most training rows")
    arguments.add_argument("--sweep-rows", type=int, default=4000)
    arguments.add_argument("--queries", type=int, default=2000)
    arguments.add_argument("--tree-queries", type=int, default=100, help="for KernelDensity")
    given = arguments.parse_args()
    splits = {name: load(given.data, name, most=given.rows) for name in given.sets}
    over_tiled, over_tree, over_sweep = {}, {}, {}
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        print("predict_proba at the leave-one-out σ, in seconds\n")
        print_header("set", "rows × columns", "Margrave", "NumPy", "KernelDensity", "difference")
        for name, split in splits.items():
            queries = split.X_test[: given.queries]
            figures = compare_predictions(client, split.X, split.y, queries, given.tree_queries)
            print_row(name, "{:,} × {}".format(*split.X.shape), *figures)
            over_tiled[name], over_tree[name] = figures[1] / figures[0], figures[2] / figures[0]
        print_ratios("Against tiled NumPy", over_tiled)
        print_ratios("Against KernelDensity", over_tree)

        print("\nA leave-one-out sweep of the 32 default σ, in seconds\n")
        print_header("set", "rows × columns", "Margrave", "NumPy", "difference in log loss")
        for name, split in splits.items():
            X, y = distinct(split.X[: given.sweep_rows], split.y[: given.sweep_rows])
            figures = compare_sweeps(client, X, y)
            print_row(name, "{:,} × {}".format(*X.shape), *figures)
            over_sweep[name] = figures[1] / figures[0]
        print_ratios("Against tiled NumPy", over_sweep)


if __name__ == "__main__":
    main()
