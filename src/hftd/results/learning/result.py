"""`Learning`: a learned rule, with the evaluation of the procedure that found it."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field, InstanceOf

from hftd.display.blocks import Block, Points, with_error
from hftd.results.evaluation.answer import answer
from hftd.results.evaluation.result import Evaluation
from hftd.results.evaluation.rows import Verdict
from hftd.results.learning.answer import OF_THE_PROCEDURE, rule_tables, what_it_does
from hftd.results.learning.rows import Departure, Place, RuleLine
from hftd.results.rule import StoredRule
from hftd.storage.folders import Folder
from hftd.text.escaping import csv_bytes
from hftd.types import Json


class Learning(Evaluation):
    """What `learn` returns. It has all of an `Evaluation` too, whose first candidate is the rule.

    With `simple`, the rule is the simple one, and the second candidate is the rule without a limit.

    Attributes:
        value: The expected return under the rules that were learned without each fold, on that
            fold. It is None if the data support no estimate.
        value_se: Its standard error.
        difference: Their gain over the logged policy.
        difference_se: Its standard error, which allows for those rules sharing data.
        verdict: "better", "worse" or "unclear", as for any candidate.
        departures: What the stored rule picks, by action, the commonest first.
        places: Where it expects to gain most.
        lines: With `simple`, the rule in words.
        rule: The stored rule, for `predict`. It is not part of `to_dict()`.

    Examples:
        >>> result = hftd.learn(config=hftd.example() / "repairs.toml", policy={})
        >>> result.verdict
        'better'
    """

    KIND: ClassVar[str] = "learn"

    value: float | None
    value_se: float | None
    difference: float | None
    difference_se: float | None
    verdict: Verdict
    departures: list[Departure]
    places: list[Place]
    lines: list[RuleLine] | None
    rule: InstanceOf[StoredRule] = Field(exclude=True, repr=False)

    def __repr__(self) -> str:
        return (
            f"Learning(difference={with_error(self.difference, self.difference_se)}, "
            f"verdict={self.verdict!r}, episodes={self.episodes}, warnings={len(self.warnings)})"
        )

    def _stored_rule(self) -> StoredRule:
        return self.rule

    def _answer(self) -> Points:
        logged = (self.logged_value, self.logged_value_se)
        found = answer(self, self.policies, logged, self.assumption)
        headline, *others = found.points
        own = what_it_does(self.departures, self.lines)
        return replace(found, points=[headline, *own, OF_THE_PROCEDURE, *others])

    def _tables(self) -> list[Block]:
        headline, *others = super()._tables()
        return [headline, *rule_tables(self.departures, self.places, self.lines), *others]

    def _files(self) -> dict[str, bytes]:
        rows = [list(row.model_dump().values()) for row in self.departures]
        table = csv_bytes(list(Departure.model_fields), rows)
        return super()._files() | self.rule.files() | {"departures.csv": table}

    @classmethod
    def _stored_models(cls, folder: Folder) -> Json:
        return super()._stored_models(folder) | {"rule": StoredRule.stored_in(folder)}
