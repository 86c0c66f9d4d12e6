"""Prometheus metrics. Each series is looked up once, since that costs more than counting."""

import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from margrave_server.service.model import Prediction

_CALL_BUCKETS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_FIT_BUCKETS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 6 * 3600)

# Later models, versions and classes share one label, which none of them can have.
MOST_MODELS, MOST_VERSIONS, MOST_CLASSES = 100, 5, 30
_OTHER = "_other"
# A version that has been idle this long, which is many scrapes, gives up its series to a new one.
_RETIRED_SECONDS = 600
# A rate misses the first rise of a series that was not there at zero.
_EXPECTED_FAILURES = ("INTERNAL", "UNAVAILABLE")

disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self) -> None:
        self.in_flight = 0
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.gauge("calls_in_flight", "Calls that are being answered.", lambda: self.in_flight)
        counter = partial(Counter, namespace="margrave", registry=self.registry)
        histogram = partial(Histogram, namespace="margrave", registry=self.registry)
        call_times = partial(histogram, buckets=_CALL_BUCKETS)
        self.calls = counter("calls", "Finished calls.", ["method", "code"])
        self.call_seconds = call_times("call_seconds", "The time of a call.", ["method"])
        self.fit_seconds = histogram(
            "fit_seconds", "From the upload to the stored model.", ["kind"], buckets=_FIT_BUCKETS
        )
        self.prediction_seconds = call_times(
            "prediction_seconds", "The time to answer one batch.", ["model", "version"]
        )
        self.errors = counter(
            "prediction_errors", "Failed predictions.", ["model", "version", "code"]
        )
        self.rows = counter("predicted_rows", "Rows that were classified.", ["model"])
        self.classes = counter("predicted_classes", "Rows by class position.", ["model", "class"])
        self.missing = counter("filled_gaps", "Missing values that were imputed.", ["model"])
        self.unseen = counter("unseen_categories", "Cells with a category new to it.", ["model"])
        self.out_of_range = counter("out_of_range", "Cells far outside its training.", ["model"])
        self._models: dict[str, ModelMetrics] = {}

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        Gauge(f"margrave_{name}", description, registry=self.registry).set_function(read)

    def call_counter(self, method: str) -> Callable[[str, float], None]:
        """The function that counts one of this method's calls, by its status and its seconds."""
        calls = cache(lambda status: self.calls.labels(method, status))
        times = self.call_seconds.labels(method)
        for status in ("OK", *_EXPECTED_FAILURES):
            calls(status)

        def count(status: str, seconds: float) -> None:
            calls(status).inc()
            times.observe(seconds)

        return count

    def model(self, name: str) -> "ModelMetrics":
        if name not in self._models and len(self._models) >= MOST_MODELS:
            name = _OTHER
        if name not in self._models:
            self._models[name] = ModelMetrics(self, name)
        return self._models[name]


class ModelMetrics:
    def __init__(self, metrics: Metrics, name: str) -> None:
        self._metrics, self._name = metrics, name
        self._rows, self._missing, self._unseen, self._out_of_range = (
            counter.labels(name)
            for counter in (metrics.rows, metrics.missing, metrics.unseen, metrics.out_of_range)
        )
        self._class = cache(
            lambda at: metrics.classes.labels(name, at if at < MOST_CLASSES else _OTHER)
        )
        self._seconds: dict[str, Histogram] = {}
        self._used_at: dict[str, float] = {}

    def count(self, version: int, prediction: Prediction, seconds: float) -> None:
        self._seconds[self._label(version)].observe(seconds)
        labels = prediction.answers.labels
        self._rows.inc(len(labels))
        if len(labels) == 1:
            self._class(labels.item()).inc()
        else:
            counts = np.bincount(np.minimum(labels, MOST_CLASSES))
            for position in np.flatnonzero(counts).tolist():
                self._class(position).inc(int(counts[position]))
        if prediction.filled_gaps or prediction.unseen_categories or prediction.out_of_range:
            self._missing.inc(prediction.filled_gaps)
            self._unseen.inc(prediction.unseen_categories)
            self._out_of_range.inc(prediction.out_of_range)

    def count_error(self, version: int, status: str) -> None:
        """`version` is 0 if the call failed before one was loaded."""
        self._metrics.errors.labels(self._name, self._label(version), status).inc()

    def _label(self, version: int) -> str:
        label, now = str(version) if version and self._name != _OTHER else _OTHER, time.monotonic()
        if label not in self._seconds and len(self._seconds) >= MOST_VERSIONS:
            idlest = min(self._used_at, key=self._used_at.__getitem__)
            if now - self._used_at[idlest] > _RETIRED_SECONDS:
                del self._seconds[idlest], self._used_at[idlest]
                for metric in (self._metrics.prediction_seconds, self._metrics.errors):
                    metric.remove_by_labels({"model": self._name, "version": idlest})
            else:
                label = _OTHER
        if label not in self._seconds:
            self._seconds[label] = self._metrics.prediction_seconds.labels(self._name, label)
            for status in _EXPECTED_FAILURES:
                self._metrics.errors.labels(self._name, label, status)
        self._used_at[label] = now
        return label
