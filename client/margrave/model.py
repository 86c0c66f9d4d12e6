"""A handle on a stored model."""

from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from margrave.aio.model import BaseModel, Floats
from margrave.calls.blocking import iterate, run
from margrave.calls.progress import ProgressOption
from margrave.prediction import Prediction, class_array
from margrave.results.evaluation import Evaluation
from margrave.results.model import ModelInfo, Weights

if TYPE_CHECKING:
    from margrave.client import Client


class Model:
    """`client.fit` gives one that is pinned to a version. One from `client.model` follows its
    reference on each call, and so do its attributes.

    `X` is an array, a data frame, a sparse matrix, a dict of columns, a list of rows or of dicts,
    or one row. `progress` is True for a bar, or a function that takes a `Progress`. `timeout` is in
    seconds for the whole call; without it, each message of a prediction has the client's timeout.
    """

    def __init__(self, client: "Client", model: BaseModel) -> None:
        self._client = client
        self._model = model

    def __repr__(self) -> str:
        return repr(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the client's address and the reference, not the model."""
        return self._client.model, (self.reference,)

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def reference(self) -> str:
        """Such as "churn", "churn@3" or "churn@prod"."""
        return self._model.reference

    @property
    def info(self) -> ModelInfo:
        """The resolved settings, the features and the solver's report."""
        return run(self._model.describe())

    @property
    def version(self) -> int:
        return self.info.version

    @property
    def classes(self) -> NDArray[Any]:
        """The labels in sorted order, which is the order of every per-class output."""
        return class_array(self.info.classes)

    def pin(self) -> "Model":
        """The version that the reference names now, for good."""
        return Model(self._client, run(self._model.pin()))

    def predict(
        self, X: Any, *, progress: ProgressOption = False, timeout: float | None = None
    ) -> NDArray[Any]:
        """Labels of the type given to the fit, shape (n,)."""
        return run(self._model.predict(X, progress=progress, timeout=timeout))

    def decision_function(
        self, X: Any, *, progress: ProgressOption = False, timeout: float | None = None
    ) -> Floats:
        """Shape (n,), positive for `classes[1]`; with k > 2 classes, (n, k)."""
        return run(self._model.decision_function(X, progress=progress, timeout=timeout))

    def predict_proba(
        self, X: Any, *, progress: ProgressOption = False, timeout: float | None = None
    ) -> Floats:
        """Shape (n, k). A max-margin model needs `probability=True` for this."""
        return run(self._model.predict_proba(X, progress=progress, timeout=timeout))

    def log_density(
        self, X: Any, *, progress: ProgressOption = False, timeout: float | None = None
    ) -> Floats:
        """A Parzen model's log p(x | class) in prepared units, shape (n, k)."""
        return run(self._model.log_density(X, progress=progress, timeout=timeout))

    def point_score(
        self, X: Any, *, progress: ProgressOption = False, timeout: float | None = None
    ) -> Floats:
        """A two-class Parzen model's log of p(x) |P(first | x) − P(second | x)|, shape (n,)."""
        return run(self._model.point_score(X, progress=progress, timeout=timeout))

    def classify(
        self,
        X: Any,
        *,
        decisions: bool = False,
        probabilities: bool = False,
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> Prediction:
        """Labels, the outputs asked for and the version that gave them, from one call."""
        return run(
            self._model.classify(
                X,
                decisions=decisions,
                probabilities=probabilities,
                progress=progress,
                timeout=timeout,
            )
        )

    def predict_batches(
        self,
        batches: Iterable[Any],
        probabilities: bool = False,
        *,
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> Generator[NDArray[Any]]:
        """Each batch's labels, or its probabilities, in order and all from one version.

        Memory stays constant: the input is read only a few batches ahead of the answers.
        """
        return iterate(
            self._model.predict_batches(batches, probabilities, progress=progress, timeout=timeout)
        )

    def classify_batches(
        self,
        batches: Iterable[Any],
        *,
        decisions: bool = False,
        probabilities: bool = False,
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> Generator[Prediction]:
        """As `predict_batches`, but whole predictions, whose counts take the place of warnings."""
        return iterate(
            self._model.classify_batches(
                batches,
                decisions=decisions,
                probabilities=probabilities,
                progress=progress,
                timeout=timeout,
            )
        )

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, timeout: float | None = None
    ) -> float:
        """The accuracy on labelled rows."""
        return run(self._model.score(X, y, sample_weight, timeout=timeout))

    def evaluate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> Evaluation:
        """The confusion matrix, per-class figures, AUC and log loss on labelled rows."""
        return run(self._model.evaluate(X, y, sample_weight, progress=progress, timeout=timeout))

    def weights(self) -> Weights:
        """`coef`, `intercept`, `support` and `dual_coef` of one version, from one call."""
        return run(self._model.weights())

    @property
    def coef(self) -> Floats:
        """A two-class linear model's w in the input's units, shape (d,)."""
        return run(self._model.coef)

    @property
    def intercept(self) -> float:
        """A two-class model's bias."""
        return run(self._model.intercept)

    @property
    def support(self) -> NDArray[np.int64]:
        """A two-class model's support vectors, as rows of its training table."""
        return run(self._model.support)

    @property
    def dual_coef(self) -> Floats:
        """For each support vector, its multiplier, negated for `classes[0]`."""
        return run(self._model.dual_coef)
