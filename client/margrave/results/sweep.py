"""The figures of a sweep over Parzen widths."""

from dataclasses import dataclass

from margrave.results.boundary import BoundaryScore


@dataclass(frozen=True, eq=False)
class SweepStep:
    """The figures at one width. The last three are set with `best_hyperplane=True`."""

    sigma: float
    loo_error: float
    loo_log_loss: float
    train_error: float
    scores: tuple[BoundaryScore, ...] = ()
    max_margin: BoundaryScore | None = None
    best: BoundaryScore | None = None
    angle: float | None = None


@dataclass(frozen=True, eq=False)
class SweepSummary:
    """What a sweep found, over all its steps."""

    best_sigma: float
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Sweep:
    """A finished sweep. `steps` are in the order of the widths."""

    steps: tuple[SweepStep, ...]
    summary: SweepSummary

    @property
    def best_sigma(self) -> float:
        """The width with the least leave-one-out log loss."""
        return self.summary.best_sigma
