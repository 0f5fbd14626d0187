"""The options of an evaluation: what was done, how likely that was, and the candidates' rules."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from hftd import limits
from hftd.errors import InputError
from hftd.settings.flag_text import assignments, toml_value
from hftd.settings.table import Option, Settings

# Given rows, it returns an action for each, or each action's probability for each.
PolicyFunction = Callable[[Any], Any]

ALWAYS = "always"
COLUMN = "column"
PROBABILITY = "probability"
UNIFORM = "uniform"
# Stands for a Python function in stored options.
FUNCTION = "function"
# The rule in the folder of a `learn`.
STORED = "rule"
# The rules that a `learn` is finding. These are their names too.
LEARNED = "learned"
SIMPLE = "simple"
RULES = "always:VALUE, column:COL, probability:COL, rule:FOLDER or uniform"

# What typed tables and logs call the columns of a decision.
ACTION = "action"
PROPENSITY = "propensity"
ALLOWED = "allowed"
# The action in the last row of a censored episode, which is only a next state. Elsewhere, a
# candidate with this action acts as was logged.
NO_ACTION = ""


def candidate_role(position: int) -> str:
    return f"candidate {position}"


class Rule(NamedTuple):
    """A candidate policy. The `argument` is an action or a column, if its kind has one."""

    kind: str
    argument: str

    @classmethod
    def of(cls, text: str) -> "Rule":
        kind, _, argument = text.partition(":")
        return cls(kind.strip(), argument.strip())

    @property
    def is_valid(self) -> bool:
        kinds = (ALWAYS, COLUMN, PROBABILITY, STORED) if self.argument else (UNIFORM, FUNCTION)
        return self.kind in kinds

    @property
    def column(self) -> str | None:
        return self.argument if self.kind in (COLUMN, PROBABILITY) else None


def _named_rules(texts: Sequence[str]) -> dict[str, str]:
    if unnamed := [text for text in texts if "=" not in text]:
        raise InputError(f"--policy takes NAME=RULE, like new={unnamed[0]}, but got no name.")
    rules = assignments("--policy", texts)
    if len(rules) < len(texts):
        raise InputError("Two of the --policy have one name. Give each its own.")
    return rules


def functions_among(given: Any) -> dict[str, PolicyFunction]:
    """Return those of a caller's `policy` that are functions, by name."""
    rules = given.items() if isinstance(given, Mapping) else ()
    return {name: rule for name, rule in rules if callable(rule)}


def written_rules(given: Any, functions: Collection[str]) -> Any:
    """A caller's `policy` as it is stored. Only those named in `functions` may be functions."""
    if isinstance(given, str | list | tuple):
        return _named_rules([given] if isinstance(given, str) else list(map(str, given)))
    if not isinstance(given, Mapping):
        return given
    rules = {name: FUNCTION if callable(rule) else rule for name, rule in given.items()}
    for name, rule in rules.items():
        if isinstance(rule, str) and Rule.of(rule).kind == FUNCTION and name not in functions:
            raise InputError(
                f"The policy '{name}' is a Python function, which only hftd.evaluate can be given. "
                "Write its actions into a column of the logs, and use column:COL."
            )
    return rules


def with_whole_paths(rules: Any, place: Path) -> Any:
    """Return written rules whose folders no longer depend on this place, where they were named."""
    if not isinstance(rules, Mapping):
        return rules
    stored = {name: Rule.of(text) for name, text in rules.items() if isinstance(text, str)}
    return dict(rules) | {
        name: f"{STORED}:{(place / Path(rule.argument).expanduser()).resolve()}"
        for name, rule in stored.items()
        if rule.kind == STORED and rule.argument
    }


def _named_costs(texts: Sequence[str]) -> dict[str, Any]:
    return {action: toml_value(cost) for action, cost in assignments("--cost", texts).items()}


_POLICY = Option(
    f"A candidate, and its rule: {RULES}.",
    "one or more names, each with a rule, like --policy new=always:high",
    "NAME=RULE",
    _named_rules,
    repeated=True,
)


class PolicyOptions(Settings):
    """What was done, and what might have been done instead."""

    action: Annotated[str, Option("What was done in a row's state.", "the name of a column", "COL")]
    propensity: Annotated[
        str | None,
        Option(
            "The probability with which that action was taken. Without it, it is estimated.",
            "the name of a column",
            "COL",
        ),
    ] = None
    policy: Annotated[dict[str, str], Field(min_length=1), _POLICY]
    clip: Annotated[
        float | None,
        Field(ge=1),
        Option(
            "Cap each ratio of probabilities here: less noise, but a bias towards what was done.",
            "a number of at least 1",
            "X",
        ),
    ] = None
    cost: Annotated[
        dict[str, float] | None,
        Option(
            "What an action costs each time. It is taken off that row's reward.",
            "actions, each with a number, like --cost repair=40",
            "ACTION=X",
            _named_costs,
            repeated=True,
        ),
    ] = None

    @model_validator(mode="after")
    def _rules_are_valid(self) -> Self:
        remedy = "Evaluate fewer at a time."
        limits.check("candidate policies", len(self.policy), limits.CANDIDATES, remedy)
        for name, text in self.policy.items():
            if not name.strip():
                raise ValueError(f"The policy '{text}' needs a name, as in --policy new={text}.")
            if not Rule.of(text).is_valid:
                raise ValueError(f"The policy '{name}' is '{text}', but a rule is {RULES}.")
        return self

    @property
    def candidates(self) -> dict[str, str]:
        """The rules as they are written, by the candidates' names."""
        return self.policy

    @property
    def rules(self) -> dict[str, Rule]:
        """The rules, by the candidates' names."""
        return {name: Rule.of(text) for name, text in self.candidates.items()}

    @property
    def stored_rules(self) -> dict[str, str]:
        """The folder of each candidate that is a stored rule."""
        return {name: rule.argument for name, rule in self.rules.items() if rule.kind == STORED}

    @property
    def decision_columns(self) -> dict[str, str]:
        """The columns to read, by their roles."""
        rules = enumerate(self.rules.values())
        columns = {ACTION: self.action, PROPENSITY: self.propensity}
        columns |= {candidate_role(position): rule.column for position, rule in rules}
        return {role: column for role, column in columns.items() if column}

    @property
    def probability_columns(self) -> list[str]:
        columns = [rule.argument for rule in self.rules.values() if rule.kind == PROBABILITY]
        return [self.propensity, *columns] if self.propensity else columns

    @property
    def function_names(self) -> list[str]:
        """The candidates that are Python functions."""
        return [name for name, rule in self.rules.items() if rule.kind == FUNCTION]


class RuleOptions(PolicyOptions):
    """What a learned rule may do. Other candidates are optional."""

    policy: Annotated[dict[str, str], _POLICY] = {}
    learn: Annotated[bool, Option("Learn a rule, as `hftd learn` does.")]
    allowed: Annotated[
        str | None,
        Option(
            "The actions that the rule may pick in a row, as a list like 'wait;repair'.",
            "the name of a column",
            "COL",
        ),
    ] = None
    simple: Annotated[
        int | None,
        Field(ge=0, le=limits.CONDITIONS),
        Option(
            "Store the best rule with at most so many conditions.",
            f"a whole number from 0 to {limits.CONDITIONS}",
            "N",
        ),
    ] = None

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if not self.learn:
            raise ValueError("'learn' is false. To learn no rule, leave it out.")
        if taken := sorted(self.policy.keys() & {LEARNED, SIMPLE}):
            raise ValueError(f"'{taken[0]}' names a rule that is learned. Rename that --policy.")
        if self.allowed == self.action:
            raise ValueError(f"--allowed is '{self.action}', which is the action that was taken.")
        return self

    @property
    def candidates(self) -> dict[str, str]:
        """The rule that is stored comes first."""
        learned = [LEARNED] if self.simple is None else [SIMPLE, LEARNED]
        return dict.fromkeys(learned, LEARNED) | self.policy

    @property
    def decision_columns(self) -> dict[str, str]:
        return super().decision_columns | ({ALLOWED: self.allowed} if self.allowed else {})
