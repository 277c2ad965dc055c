"""The metrics in Prometheus's text format."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from spamd import __version__
from spamd.telemetry import metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _SharedMetrics(Collector):
    def collect(self) -> Iterator[Metric]:
        for metric in metrics.registry:
            if isinstance(metric, metrics.Histogram):
                bounds = [*map(str, map(float, metric.bounds)), "+Inf"]
                buckets = list(zip(bounds, accumulate(metric.counts()), strict=True))
                yield HistogramMetricFamily(metric.name, metric.meaning, buckets, metric.sum())
            else:
                kind = CounterMetricFamily if isinstance(metric, metrics.Counter) else GaugeMetricFamily
                family = kind(metric.name, metric.meaning, labels=metric.labels)
                for labels in metric.columns:
                    family.add_metric(labels, metric.value(*labels))
                yield family
        build = GaugeMetricFamily("spamd_build_info", "Always 1; the label names the release.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build


_registry = CollectorRegistry()
_registry.register(_SharedMetrics())


def exposition() -> bytes:
    return generate_latest(_registry)
