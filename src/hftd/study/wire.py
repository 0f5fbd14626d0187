"""A message as the content of a Flower message: JSON text, and arrays that are never pickled."""

import json

import numpy as np
from flwr.app import ConfigRecord, RecordDict

from hftd.fitting.protocol import Message
from hftd.storage.files import npz_arrays, npz_bytes

PROTOCOL = 1


def packed(**parts: Message) -> RecordDict:
    content = RecordDict()
    for name, message in parts.items():
        arrays = {key: value for key, value in message.items() if isinstance(value, np.ndarray)}
        text = json.dumps({key: value for key, value in message.items() if key not in arrays})
        content[name] = ConfigRecord({"json": text, "arrays": npz_bytes(arrays) if arrays else b""})
    return content


def unpacked(content: RecordDict, name: str) -> Message:
    text, arrays = (content.config_records[name][key] for key in ("json", "arrays"))
    if not (isinstance(text, str) and isinstance(arrays, bytes)):
        raise ValueError("not a message of hftd")
    return {**json.loads(text), **(npz_arrays(arrays, "A message") if arrays else {})}


def size(content: RecordDict) -> int:
    values = (value for record in content.config_records.values() for value in record.values())
    return sum(len(value) for value in values if isinstance(value, str | bytes))
