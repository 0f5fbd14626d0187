"""`sent.jsonl`: a site's record of all that it has sent."""

import datetime
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hftd.protocol.messages import message_size
from hftd.storage.files import digest
from hftd.study.envelopes import Masking, Reply

RECORD = "sent.jsonl"
RECORD_VERSION = 11


def record(folder: Path, queries: list[str], masking: Masking | None, reply: Reply) -> None:
    """A line per query, before the reply leaves: what cannot be recorded is not sent."""
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    with (folder / RECORD).open("a", encoding="utf-8") as file:
        for query, sent in _entries(queries, masking, reply):
            entry = {"version": RECORD_VERSION, "time": now, "query": query, "sent": sent}
            line = json.dumps(entry, ensure_ascii=False, default=lambda array: array.tolist())
            file.write(line + "\n")
        file.flush()
        os.fsync(file.fileno())


def _entries(
    queries: list[str], masking: Masking | None, reply: Reply
) -> Iterator[tuple[str, Any]]:
    without_parts = {"refused": reply.refused} if reply.refused else {}
    yield from zip(queries, reply.parts or [without_parts], strict=False)
    if reply.peer:
        yield "key", vars(reply.peer)
    if masking and reply.masked:
        # The masked numbers are noise to a reader, and four times as long as the numbers.
        integers = reply.masked.integers
        summary = {"bytes": message_size(integers), "sha256": digest(*integers)}
        yield "masked", {"exchange": masking.exchange, "layout": reply.masked.layout, **summary}
