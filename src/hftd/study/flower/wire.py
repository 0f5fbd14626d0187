"""A message as Flower's content: one `ArrayRecord`, which alone Flower sends in chunks.

Flower makes requests for each array, and counts of cells come in thousands. So all go in one.
"""

import io
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict

from hftd.protocol.messages import MalformedError, Message, rejoined, text_and_arrays


def packed(message: Message) -> RecordDict:
    text, arrays = text_and_arrays(message)
    stream = io.BytesIO()
    # The names of a million levels are as large as an array.
    for array in [np.frombuffer(text.encode(), np.uint8), *arrays.values()]:
        np.save(stream, array, allow_pickle=False)
    whole = Array(np.frombuffer(stream.getbuffer(), np.uint8))
    return RecordDict({"arrays": ArrayRecord({"all": whole})})


def unpacked(content: RecordDict) -> Message:
    try:
        # Flower reads an array with `allow_pickle=False` too.
        whole = content.array_records["arrays"]["all"].numpy().tobytes()
        stream = io.BytesIO(whole)
        text = np.lib.format.read_array(stream, allow_pickle=False).tobytes().decode()
        arrays: dict[str, Any] = {}
        while stream.tell() < len(whole):
            arrays[str(len(arrays))] = np.lib.format.read_array(stream, allow_pickle=False)
    except (KeyError, TypeError, ValueError, EOFError, MemoryError) as error:
        raise MalformedError("it cannot be read") from error
    return rejoined(text, arrays)


def size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
