"""A site's log as a message, so that its file is read once and not for each exchange."""

from typing import Any

from hftd.logs.columns import Labels
from hftd.logs.site_log import LeftOut, SiteLog, Writing
from hftd.protocol.messages import Message, from_message, to_message

_TABLES = ("columns", "groups", "decisions")


def log_message(log: SiteLog) -> Message:
    # A site of a study has one batch, to itself.
    names = SiteLog.__dataclass_fields__.keys() - {"batch", "sites"}
    fields = {name: getattr(log, name) for name in sorted(names)}
    for table in _TABLES:
        fields[table] = {name: _plain(values) for name, values in fields[table].items()}
    fields["left_out"] = vars(log.left_out)
    return fields | {"clusters": _plain(log.clusters), "writing": _written(log.writing)}


def log_from(message: Message) -> SiteLog:
    fields = dict(message)
    for table in _TABLES:
        fields[table] = {name: _typed(values) for name, values in fields[table].items()}
    fields["left_out"] = LeftOut(**fields["left_out"])
    writing = from_message(fields["writing"], Writing, {})
    return SiteLog(**fields | {"clusters": _typed(fields["clusters"]), "writing": writing})


def _written(writing: Writing) -> Message:
    fields = to_message(writing).items()
    return {
        name: sorted(value) if isinstance(value, frozenset) else value for name, value in fields
    }


def _plain(values: Any) -> Any:
    return vars(values) if isinstance(values, Labels) else values


def _typed(values: Any) -> Any:
    return Labels(**values) if isinstance(values, dict) else values
