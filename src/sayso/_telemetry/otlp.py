"""Providers that export over OTLP. OpenTelemetry's own variables say where to, and how often."""

from __future__ import annotations

import os
import uuid

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def providers() -> tuple[TracerProvider, MeterProvider]:
    """Start the providers of traces and metrics. The caller must shut them down."""
    # Each process counts from zero, so a backend must be able to tell them apart.
    own = {
        "service.name": os.environ.get("OTEL_SERVICE_NAME") or "sayso",
        "service.instance.id": str(uuid.uuid4()),
    }
    resource = Resource.create(own)
    traces = TracerProvider(resource=resource, shutdown_on_exit=False)
    traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    reader = PeriodicExportingMetricReader(OTLPMetricExporter())
    return traces, MeterProvider([reader], resource, shutdown_on_exit=False)
