"""Labelled variables of Stata, SPSS and SAS mean their labels, in whatever role they are read.

A variable is turned into plain cells here, which are then read like those of any file. Its codes
stand only where the labels bear them out. Where both could be meant, it is refused.
"""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from hftd.errors import InputError, listing
from hftd.logs import recoding, spellings
from hftd.logs.cells import durations, label_words, marks, missing
from hftd.logs.sheets import Sheet

# Surveys give such codes to answers that are no amounts.
_SPECIAL_CODE = r"-\d+|9*[6-9]|77+|88+"
_LIKE_A_TIME = r"^\d{1,4}[-./:]\d\d?\b|^\d\d?[ -]?[A-Za-z]{3,9}[ -]?\d\d"


def for_numbers(sheet: Sheet, name: str) -> Sheet:
    """Return the sheet, with a labelled column as the amounts that it means."""
    variable = Variable.of(sheet, name)
    return sheet.meaning(name, variable.as_numbers()) if variable else sheet


def for_flags(sheet: Sheet, name: str, means_ended: bool | None) -> Sheet:
    """Likewise for a flag. `means_ended` says what it flags, if it is about an episode's end."""
    variable = Variable.of(sheet, name)
    return sheet.meaning(name, variable.as_flags(means_ended)) if variable else sheet


def for_order(sheet: Sheet, name: str) -> Sheet:
    """Likewise for a column that only has to put rows in order."""
    variable = Variable.of(sheet, name)
    return sheet.meaning(name, variable.as_order()) if variable else sheet


@dataclass(frozen=True)
class Variable:
    """A column with value labels.

    Attributes:
        labels: By code, those that occur.
        unlabelled: The codes that occur without one.
    """

    sheet: Sheet
    name: str
    labels: dict[str, str]
    unlabelled: list[str]

    @classmethod
    def of(cls, sheet: Sheet, name: str) -> "Variable | None":
        """Return None if no cell of the column has a label."""
        if not (declared := sheet.labels_of(name)):
            return None
        column = sheet.column(name)
        # Many a measurement has labels only for gaps, and none of those.
        numbers = pl.Series(list(declared)).cast(column.dtype, strict=False).drop_nulls()
        if column.dtype.is_float() and not column.is_in(numbers.implode()).any():
            return None
        cells = recoding.spelled(column.unique().sort()).drop_nulls()
        codes = list(filter(None, map(recoding.code_of, cells)))
        labels = {code: declared[code] for code in codes if code in declared}
        unlabelled = [code for code in codes if code not in declared]
        return cls(sheet, name, labels, unlabelled) if labels else None

    @property
    def coding(self) -> str:
        """Its first codes with their labels, for people to read."""
        return listing((f"{code} = '{label[:40]}'" for code, label in self.labels.items()), 4)

    def is_category(self) -> bool:
        """A scale with labels at its ends, or an age with one for "unknown", is a number."""
        if not (self.unlabelled and self.sheet.column(self.name).dtype.is_numeric()):
            return True
        if len(self._answers) > len(self.unlabelled) and not self._repeat_their_codes():
            raise self._unclear("a number", "If it is a category, list it in --categorical.")
        return False

    def as_names(self) -> pl.Series:
        return recoding.renamed(self.sheet.column(self.name), self.labels)

    def as_ids(self) -> pl.Series:
        names = [*self.labels.values(), *self.unlabelled]
        if len(set(names)) < len(names):
            raise self._unclear("an ID", "Some codes share a label, and would count as one.")
        return self.as_names()

    def as_numbers(self) -> pl.Series:
        if self._repeat_their_codes():
            return self._read_as({})
        if not self.unlabelled and self._are_amounts():
            return self._read_as(self._answers)
        # As a number, a flag counts events.
        if (flags := self._flags(means_ended=True)) is not None:
            return self._read_as(flags)
        if self.unlabelled and all(itertools.starmap(self._is_on_the_scale, self._answers.items())):
            return self._read_as({})
        gaps = " List those that mean a missing value in --missing-values."
        raise self._unclear("a number", self._how_to_recode("a number") + gaps)

    def as_flags(self, means_ended: bool | None) -> pl.Series:
        if (flags := self._flags(means_ended)) is None:
            raise self._unclear("a flag", self._how_to_recode("1 or 0"))
        return self._read_as(flags)

    def as_order(self) -> pl.Series:
        are_times = pl.Series(self._answers.values(), dtype=pl.String).str.contains(_LIKE_A_TIME)
        if self._repeat_their_codes():
            return self._read_as({})
        if not self.unlabelled and (are_times.all() or self._are_amounts()):
            return self._read_as(self._answers)
        # Stata's `encode` numbers its labels by the alphabet: Week 1, Week 10, Week 2.
        counts: dict[str, list[float]] = {}
        for label in self._answers.values():
            if (number := label_words.number_in(label)) is not None:
                counts.setdefault(label_words.without_numbers(label), []).append(number)
        if any(numbers != sorted(numbers) for numbers in counts.values()):
            raise self._unclear("an order", self._how_to_recode("a number"))
        return self._read_as({})

    @cached_property
    def _answers(self) -> dict[str, str]:
        """The labels of the codes that do not mean a missing value."""
        listed = missing.listed(self.sheet, numbers=True)
        labels = {code: label_words.without_code(code, text) for code, text in self.labels.items()}
        gaps = {code for code, label in labels.items() if code in listed or label in listed}
        # Beside 1 for "Accepted", 0 for "Refused" is an answer.
        gaps |= {
            code for code in labels.keys() - {"0", "1"} if label_words.says_missing(labels[code])
        }
        return {code: label for code, label in labels.items() if code not in gaps}

    def _read_as(self, cells: dict[str, str]) -> pl.Series:
        """Return the column with these cells for their codes, and with its gaps."""
        gaps = dict.fromkeys(self.labels.keys() - self._answers.keys())
        if gaps:
            markers = self.sheet.account.missing_markers.setdefault(self.name, set())
            markers.update(self.labels[code] for code in gaps)
        read = recoding.renamed if cells else recoding.recoded
        return read(self.sheet.column(self.name), cells | gaps)

    def _repeat_their_codes(self) -> bool:
        return all(itertools.starmap(_repeats_its_code, self._answers.items()))

    def _are_amounts(self) -> bool:
        labels = pl.Series(self._answers.values(), dtype=pl.String)
        return marks.are_amounts(labels).all() or durations.are_written_out(labels, True)

    def _flags(self, means_ended: bool | None) -> dict[str, str] | None:
        """Return 1 or 0 for each code that is not that already, or None if it is unclear."""
        said = {
            code: str(int(flag))
            for code, label in self._answers.items()
            if (flag := label_words.as_flag(label, means_ended)) is not None
        }
        are_all_said = len(said) == len(self._answers) and not self.unlabelled
        if are_all_said and None not in map(label_words.yes_or_no, self._answers.values()):
            return said
        if {*self._answers, *self.unlabelled} <= {"0", "1"}:
            is_borne_out = said or not self._answers
            return {} if is_borne_out and all(code == said[code] for code in said) else None
        return said if are_all_said and len(set(said.values())) == len(said) else None

    def _is_on_the_scale(self, code: str, label: str) -> bool:
        """Tell whether a label only describes a point of a scale, as "No pain" does."""
        if _repeats_its_code(code, label):
            return True
        is_a_word = not (re.search(r"\d", label) or label_words.says_missing(label))
        if not (is_a_word and all(map(spellings.is_number, [code, *self.unlabelled]))):
            return False
        low = min(map(float, self.unlabelled))
        high = max(map(float, self.unlabelled))
        if float(code) < 0 <= low or {code, *self.unlabelled} == {"0", "1"}:
            return False
        reach = 1 if re.fullmatch(_SPECIAL_CODE, code) else max(1, high - low)
        return float(code) == 0 or low - reach <= float(code) <= high + reach

    def _how_to_recode(self, wanted: str) -> str:
        label = next(iter(self._answers.values()), "LABEL")
        return f"If the labels are, give each {wanted}, as in --recode '{self.name}={label}:1'."

    def _unclear(self, role: str, remedy: str) -> InputError:
        return InputError(
            f"{self.sheet.name}, column '{self.name}' has the labels {self.coding}, so as {role} "
            f"it can be read in two ways. If the codes are meant, give --codes {self.name}. "
            + remedy
        )


def _repeats_its_code(code: str, label: str) -> bool:
    """Tell whether a label is like `3 months` for the code 3."""
    return spellings.is_number(code) and label_words.number_in(label) == float(code)
