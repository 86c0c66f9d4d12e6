"""Margrave's models as a scikit-learn estimator."""

from margrave.extras import require

require("sklearn", "sklearn")

from margrave.sklearn.classifier import MargraveClassifier  # noqa: E402

__all__ = ["MargraveClassifier"]
