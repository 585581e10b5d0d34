"""Calls the proxy from an instrumented OpenAI SDK, and collects both sides' spans with OpenTelemetry's own classes.

Usage: collect.py PROTOCOL COLLECTOR_ADDRESS PROXY_URL MODEL...

It fails unless each call is one trace, from the application down to the attempts. It prints the spans' sums under the
names that `tolmach usage` gives them.
"""

import gzip
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import openai
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import Message
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.instrumentation.httpx import HTTPX2ClientInstrumentor
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

EXPORTS: list[ExportTraceServiceRequest] = []


class GrpcCollector(service.TraceServiceServicer):
    def Export(self, request: ExportTraceServiceRequest, context: object) -> ExportTraceServiceResponse:
        EXPORTS.append(request)
        return ExportTraceServiceResponse()


class HttpCollector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        body = self.rfile.read(int(self.headers["content-length"]))
        is_compressed = self.headers["content-encoding"] == "gzip"
        EXPORTS.append(ExportTraceServiceRequest.FromString(gzip.decompress(body) if is_compressed else body))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()


def listen(protocol: str, address: str) -> object:
    """The server runs for as long as the result is kept."""
    if protocol == "grpc":
        grpc_server = grpc.server(ThreadPoolExecutor(2))
        service.add_TraceServiceServicer_to_server(GrpcCollector(), grpc_server)  # type: ignore[no-untyped-call]
        grpc_server.add_insecure_port(address)
        grpc_server.start()
        return grpc_server
    host, port = address.split(":")
    http_server = ThreadingHTTPServer((host, int(port)), HttpCollector)
    threading.Thread(target=http_server.serve_forever, daemon=True).start()
    return http_server


def call(protocol: str, address: str, proxy: str, models: list[str]) -> None:
    exporter = GrpcExporter(f"http://{address}") if protocol == "grpc" else HttpExporter(f"http://{address}/v1/traces")
    provider = TracerProvider(resource=Resource.create({"service.name": "app"}))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    HTTPX2ClientInstrumentor().instrument()
    client = openai.OpenAI(base_url=f"{proxy}/v1", api_key="unused", max_retries=0)
    for model in models:
        with provider.get_tracer("app").start_as_current_span("ask"):
            client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hi"}])
        with provider.get_tracer("app").start_as_current_span("ask"):
            list(client.responses.create(model=model, input="Hi", stream=True))
    provider.shutdown()


def spans_of(name: str, kind: int) -> dict[bytes, Span]:
    def is_named(resource: Message) -> bool:
        return {"key": "service.name", "value": {"stringValue": name}} in MessageToDict(resource)["attributes"]

    groups = [group for export in EXPORTS for group in export.resource_spans if is_named(group.resource)]
    spans = [span for group in groups for scope in group.scope_spans for span in scope.spans]
    return {span.span_id: span for span in spans if span.kind == kind}


def assert_under(children: dict[bytes, Span], parents: dict[bytes, Span]) -> None:
    assert {span.parent_span_id for span in children.values()} == parents.keys()
    for span in children.values():
        parent = parents[span.parent_span_id]
        assert span.trace_id == parent.trace_id
        assert parent.start_time_unix_nano <= span.start_time_unix_nano < span.end_time_unix_nano


def main(protocol: str, address: str, proxy: str, *models: str) -> None:
    _server = listen(protocol, address)
    call(protocol, address, proxy, list(models))
    deadline = time.monotonic() + 30
    while len(requests := spans_of("tolmach", Span.SPAN_KIND_SERVER)) < 2 * len(models):
        assert time.monotonic() < deadline, f"only {len(requests)} requests were exported"
        time.sleep(0.1)
    # Lets the collector's answer reach the proxy.
    time.sleep(0.5)

    # A field with a wrong number or type would be unknown, and lost on the way through JSON.
    assert all(ParseDict(MessageToDict(export), ExportTraceServiceRequest()) == export for export in EXPORTS)
    sent, attempts = spans_of("app", Span.SPAN_KIND_CLIENT), spans_of("tolmach", Span.SPAN_KIND_CLIENT)
    assert_under(sent, spans_of("app", Span.SPAN_KIND_INTERNAL))
    assert_under(requests, sent)
    assert_under(attempts, requests)
    [failure] = [span.status.message for span in attempts.values() if span.status.code == Status.STATUS_CODE_ERROR]
    assert "Not now" in failure

    def total(name: str) -> float:
        values = [it.value for span in attempts.values() for it in span.attributes if it.key == f"gen_ai.usage.{name}"]
        return sum(value.int_value or value.double_value for value in values)

    read, written = total("cache_read.input_tokens"), total("cache_write.input_tokens")
    sums = {
        "input_tokens": total("input_tokens") - read - written,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "output_tokens": total("output_tokens"),
        "cost_usd": round(total("cost"), 9),
    }
    print(json.dumps(sums))


if __name__ == "__main__":
    main(*sys.argv[1:])
