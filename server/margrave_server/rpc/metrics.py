"""Prometheus metrics.

Calls count in plain numbers, on the event loop alone, and these become samples only at a scrape.
The client library's own counters would take a lock and a label look-up for each figure of a call.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np
from grpc import StatusCode
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from margrave_server.service.model import Prediction

OK = StatusCode.OK

_CALL_BUCKETS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_FIT_BUCKETS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 6 * 3600)

# Later models share one name, which no model can have, and later classes share one position.
MOST_MODELS = 100
MOST_CLASSES = 30
_OTHER = "_other"
# Below this many rows a Python loop counts classes faster than NumPy starts.
_FEW_ROWS = 16


class _Durations:
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._total = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(self._bounds, seconds)] += 1
        self._total += seconds

    def add_to(self, family: HistogramMetricFamily, label: str) -> None:
        bounds = [*(str(float(bound)) for bound in self._bounds), "+Inf"]
        buckets = list(zip(bounds, accumulate(self._counts), strict=True))
        family.add_metric([label], buckets, self._total)


class MethodTally:
    def __init__(self) -> None:
        self.successes = 0
        # A rate misses the first rise of a series that was not there at zero.
        self.failures = Counter({StatusCode.INTERNAL: 0, StatusCode.UNAVAILABLE: 0})
        self.durations = _Durations(_CALL_BUCKETS)

    def count(self, code: StatusCode, seconds: float) -> None:
        if code is OK:
            self.successes += 1
        else:
            self.failures[code] += 1
        self.durations.observe(seconds)


class _ModelTally:
    def __init__(self) -> None:
        self.classes = [0] * (MOST_CLASSES + 1)
        self.filled_gaps = 0
        self.unseen_categories = 0


class Metrics(Collector):
    def __init__(self) -> None:
        self.in_flight = 0
        self._methods: dict[str, MethodTally] = {}
        self._models: dict[str, _ModelTally] = {}
        self._fits: dict[str, _Durations] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.gauge("calls_in_flight", "Calls that are being answered.", lambda: self.in_flight)

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        Gauge(f"margrave_{name}", description, registry=self.registry).set_function(read)

    def method(self, name: str) -> MethodTally:
        return self._methods.setdefault(name, MethodTally())

    def count_fit(self, kind: str, seconds: float) -> None:
        self._fits.setdefault(kind, _Durations(_FIT_BUCKETS)).observe(seconds)

    def count_prediction(self, model: str, prediction: Prediction) -> None:
        tally = self._models.get(model) or self._models.setdefault(
            model if len(self._models) < MOST_MODELS else _OTHER, _ModelTally()
        )
        tally.filled_gaps += prediction.filled_gaps
        tally.unseen_categories += prediction.unseen_categories
        labels = prediction.answers.labels
        if len(labels) < _FEW_ROWS:
            for position in labels.tolist():
                tally.classes[min(position, MOST_CLASSES)] += 1
        else:
            for position, count in enumerate(np.bincount(labels).tolist()):
                tally.classes[min(position, MOST_CLASSES)] += count

    def collect(self) -> Iterator[Metric]:
        """This runs in a scrape's thread, so it walks copies of the dictionaries."""
        calls = _counter("calls", "Finished calls.", "method", "code")
        durations = _histogram("call_seconds", "The time that calls took.", "method")
        for method, tally in self._methods.copy().items():
            tally.durations.add_to(durations, method)
            for code, count in {OK: tally.successes, **tally.failures}.items():
                calls.add_metric([method, code.name], count)
        fits = _histogram("fit_seconds", "From a fit's last upload to its stored model.", "kind")
        for kind, times in self._fits.copy().items():
            times.add_to(fits, kind)
        yield from (calls, durations, fits, *self._collect_models())

    def _collect_models(self) -> tuple[Metric, ...]:
        rows = _counter("predicted_rows", "Rows that were classified.", "model")
        classes = _counter("predicted_classes", "Rows by their class's position.", "model", "class")
        gaps = _counter("filled_gaps", "Gaps that were filled in predictions.", "model")
        unseen = _counter("unseen_categories", "Cells with a category new to the model.", "model")
        for model, tally in self._models.copy().items():
            rows.add_metric([model], sum(tally.classes))
            gaps.add_metric([model], tally.filled_gaps)
            unseen.add_metric([model], tally.unseen_categories)
            for position, count in enumerate(tally.classes):
                if count:
                    label = str(position) if position < MOST_CLASSES else _OTHER
                    classes.add_metric([model, label], count)
        return rows, classes, gaps, unseen


def _counter(name: str, description: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"margrave_{name}", description, labels=labels)


def _histogram(name: str, description: str, label: str) -> HistogramMetricFamily:
    return HistogramMetricFamily(f"margrave_{name}", description, labels=[label])
