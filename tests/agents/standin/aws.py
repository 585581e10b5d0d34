"""SigV4, checked by botocore, and AWS event-stream frames."""

import json
import re
import struct
import zlib

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from .exchange import Json, Refused, Request, require

KEY_ID = "AKIDSTANDIN"
SECRET = "stand-in-secret"
EVENT_STREAM = "application/vnd.amazon.eventstream"


def check_signature(request: Request, service: str) -> None:
    pattern = r"Credential=\w+/\d+/([\w-]+)/.*SignedHeaders=([^,]+), ?Signature=(\w+)"
    claim = re.search(pattern, request.headers.get("authorization", ""))
    if not claim:
        raise Refused("the request is not signed")
    region, names, signature = claim.groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    signed = AWSRequest("POST", f"http://{request.headers['host']}{request.path}", headers, request.raw)
    signed.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(KEY_ID, SECRET), service, region)
    expected = signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
    require(signature == expected, "the request's SigV4 signature is wrong")


def frame(event_type: str, payload: Json) -> bytes:
    fields = {":message-type": "event", ":event-type": event_type, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    return with_checksum(
        with_checksum(struct.pack(">II", 16 + len(headers) + len(body), len(headers))) + headers + body
    )


def with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
