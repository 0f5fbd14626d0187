"""A message as Flower's content: JSON text, and an `ArrayRecord`, which Flower sends in chunks."""

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from hftd.protocol.messages import MalformedError, Message, rejoined, text_and_arrays


def packed(message: Message) -> RecordDict:
    text, arrays = text_and_arrays(message)
    content = RecordDict()
    content["text"] = ConfigRecord({"json": text})
    content["arrays"] = ArrayRecord({key: Array(array) for key, array in arrays.items()})
    return content


def unpacked(content: RecordDict) -> Message:
    try:
        text = content.config_records["text"]["json"]
        # Flower reads an array with `allow_pickle=False`.
        arrays = {key: array.numpy() for key, array in content.array_records["arrays"].items()}
    except (KeyError, TypeError, ValueError, EOFError, MemoryError) as error:
        raise MalformedError("it cannot be read") from error
    return rejoined(str(text), arrays)


def size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
