"""A message as Flower's content: one `ArrayRecord`, which alone Flower sends in chunks."""

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict

from hftd.protocol.messages import MalformedError, Message, rejoined, text_and_arrays


def packed(message: Message) -> RecordDict:
    text, arrays = text_and_arrays(message)
    # The names of a million levels are as large as an array.
    arrays["text"] = np.frombuffer(text.encode(), np.uint8)
    return RecordDict({"arrays": ArrayRecord({key: Array(array) for key, array in arrays.items()})})


def unpacked(content: RecordDict) -> Message:
    try:
        # Flower reads an array with `allow_pickle=False`.
        arrays = {key: array.numpy() for key, array in content.array_records["arrays"].items()}
        text = arrays.pop("text").tobytes().decode()
    except (KeyError, TypeError, ValueError, EOFError, MemoryError) as error:
        raise MalformedError("it cannot be read") from error
    return rejoined(text, arrays)


def size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
