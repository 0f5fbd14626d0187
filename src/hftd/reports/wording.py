"""A report's readers have no command line, so its prose names no flag."""

import re

from hftd.options.fit import LearningOptions

_KEYS = [*LearningOptions.model_fields, "at_start", "raw"]
_FLAG = re.compile(rf"(?<![\w'-])({'|'.join(map(LearningOptions.flag, _KEYS))})(?![\w-])")
_BETWEEN_SENTENCES = re.compile(r"(?<=[.?]) (?=[A-Z-])")


def without_flags(remark: str) -> str:
    """Return a warning or a note without the advice about flags that follows its first sentence."""
    first, *others = _BETWEEN_SENTENCES.split(remark)
    first = _FLAG.sub(lambda flag: "the setting " + flag[0][2:].replace("-", " "), first)
    return " ".join([first, *(sentence for sentence in others if not _FLAG.search(sentence))])
