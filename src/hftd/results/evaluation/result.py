"""`Evaluation`: what was found of the candidates, and what can be done with it in a script."""

from typing import Any, ClassVar

import polars as pl
from pydantic import Field

from hftd.display.blocks import Block, Points, with_error
from hftd.errors import InputError, suggestion
from hftd.logs.sources import Source
from hftd.results.evaluation import tables
from hftd.results.evaluation.answer import answer
from hftd.results.evaluation.models import candidate_files, stored_candidates
from hftd.results.evaluation.rows import PolicyResult, PolicySetResult
from hftd.results.log_result import LogResult
from hftd.results.model import Model
from hftd.results.prediction.predicting import Predictor, RowOptions, Unseen
from hftd.results.prediction.result import Prediction
from hftd.results.prediction.tables import predicted
from hftd.results.rule import StoredRule
from hftd.storage.folders import Folder
from hftd.text.escaping import csv_bytes
from hftd.types import Json

POLICY_FIELDS = (
    *("verdict", "headline", "value", "value_se", "difference", "difference_se", "interval_factor"),
    *("effective_episodes", "unsupported_share", "clipped_share"),
)
SET_COLUMNS = ["policy", *PolicySetResult.model_fields]
COLUMN_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(["policy", "verdict", "headline", "column", "name"], pl.String),
    "episodes": pl.Int64,
}


class Evaluation(LogResult):
    """What `evaluate` returns, and a study with policies.

    Attributes:
        logged_value: The value of what was done: the fit's start value if `td` leads for every
            candidate, and else the mean return.
        logged_value_se: Its standard error.
        interval_factor: Times that, it is half the width of a 95% interval.
        mean_return: What happened: the mean return of all episodes, as in a fit.
        mean_return_se: Its standard error.
        policies: The candidates, in the order in which they were given.
        assumption: What all figures of the candidates rest on, in words.
        actions: Those that were taken at some site.
        episodes: The episodes of all sites.
        transitions: The transitions of all sites.
        censored_rows: The number of censored episodes, whose last rows are only next states.
        features: How many each model has.
        ridge: The ridge that was used; 0 for none.
        trace: The λ of the logged policy's model. The candidates have 0, unless one was given.
        method: `lstd`, or `hftd-wide` for a wide model.
        exchanges: All exchanges with the sites.
        bytes_sent: The content of all queries and answers.
        warnings: What may make these figures mislead, and what to do about it.
        notes: What to keep in mind when reading them.
        reading: How the data were read.
        options: The options, with their defaults filled in.
        deployment: For a study: whether it was `secure`, its number of `sites`, and the seconds and
            bytes of a typical round. A site's own copy names the `site`.
        model: The logged policy's, for `predict`. It is not part of `to_dict()`.
        candidate_models: Likewise each candidate's, by its name.
        origin: The files, date and version that it comes from. It is not part of `to_dict()`.

    Examples:
        >>> result = hftd.evaluate(config=hftd.example() / "repairs.toml")
        >>> {policy.name: policy.verdict for policy in result.policies}
        {'early': 'better', 'never': 'worse'}
    """

    KIND: ClassVar[str] = "evaluate"

    logged_value: float
    logged_value_se: float | None
    policies: list[PolicyResult]
    assumption: str
    actions: list[str]
    candidate_models: dict[str, Model] = Field(exclude=True, repr=False)

    def __repr__(self) -> str:
        verdicts = {policy.name: policy.verdict for policy in self.policies}
        return (
            f"Evaluation(logged_value={with_error(self.logged_value, self.logged_value_se)}, "
            f"policies={verdicts}, episodes={self.episodes}, warnings={len(self.warnings)})"
        )

    def policy(self, name: str) -> PolicyResult:
        """Return one of the candidates.

        Args:
            name: Its name.

        Returns:
            Its figures.
        """
        by_name = {policy.name: policy for policy in self.policies}
        if name not in by_name:
            raise InputError(f"There is no policy '{name}'. {suggestion(name, by_name)}")
        return by_name[name]

    def policy_frame(self) -> pl.DataFrame:
        """Return the candidates as a table.

        Returns:
            A Polars frame with a row for each, and a column for each estimate and diagnostic.
        """
        rows = self._policy_rows()
        return _frame(rows, list(rows[0]))

    def site_frame(self) -> pl.DataFrame:
        """Return a table of each candidate at each site.

        Returns:
            A Polars frame with `policy`, and the fields of a `PolicySetResult`.
        """
        return _frame(self._site_rows(), [name for name in SET_COLUMNS if name != "column"])

    def group_frame(self) -> pl.DataFrame:
        """Return a table of each candidate in each group.

        Returns:
            A Polars frame with `policy`, and the fields of a `PolicySetResult`.
        """
        return _frame(self._group_rows(), SET_COLUMNS)

    def predict(
        self,
        data: Source,
        *,
        unseen: Unseen = "error",
        time: str | None = None,
        at_start: bool = False,
        raw: bool = False,
        **reading: Any,
    ) -> Prediction:
        """Give each row of a table its value under every policy, as `hftd.predict` does.

        Args:
            data: A path, or a Polars or pandas frame. It needs the feature columns only.
            unseen: What a row gets that has a level which the logs never showed.
            time: With a horizon, the column with the time since the episode's start.
            at_start: Whether each row is its episode's first.
            raw: Whether to give the linear values, even where they are impossible.
            **reading: `decimal`, `sheet`, `encoding`, `missing_values` or `time_unit`.

        Returns:
            The logged policy's values, and each candidate's under `policies`. A learned rule adds
            its `actions` and `gains`.

        Examples:
            >>> import polars as pl
            >>> result = hftd.evaluate(config=hftd.example() / "repairs.toml")
            >>> predicted = result.predict(pl.DataFrame({"wear": ["high"]}), at_start=True)
            >>> bool(predicted.policies["early"].values[0] > predicted.values[0])
            True
        """
        options = RowOptions(unseen, time, at_start=at_start, raw=raw)
        models = (self.model, self.candidate_models, self._stored_rule())
        return predicted(Predictor.of(*models, options, reading), data)

    def _stored_rule(self) -> StoredRule | None:
        return None

    def _answer(self) -> Points:
        logged = (self.logged_value, self.logged_value_se)
        return answer(self, self.policies, logged, self.assumption)

    def _tables(self) -> list[Block]:
        logged = (self.logged_value, self.logged_value_se)
        return tables.all_tables(self, self.policies, logged, len(self.actions))

    def _policy_rows(self) -> list[Json]:
        """Each estimate has a column, and so has its standard error."""
        rows = []
        for policy in self.policies:
            row = {"policy": policy.name} | {name: getattr(policy, name) for name in POLICY_FIELDS}
            for name in tables.estimates_of(self.policies):
                row |= {
                    name: policy.estimates.get(name),
                    f"{name}_se": policy.estimates_se.get(name),
                }
            rows.append(row)
        return rows

    def _site_rows(self) -> list[Json]:
        return [
            {"policy": policy.name} | site.model_dump(exclude={"column"})
            for policy in self.policies
            for site in policy.sites
        ]

    def _group_rows(self) -> list[Json]:
        return [
            {"policy": policy.name} | group.model_dump()
            for policy in self.policies
            for group in policy.groups
        ]

    def _files(self) -> dict[str, bytes]:
        by_name = {
            "policies.csv": self._policy_rows(),
            "sites.csv": self._site_rows(),
            "groups.csv": self._group_rows(),
        }
        files = {name: _csv(rows) for name, rows in by_name.items() if rows}
        return files | candidate_files(self.candidate_models)

    @classmethod
    def _stored_models(cls, folder: Folder) -> Json:
        logged = Model.stored_in(folder)
        return {"model": logged, "candidate_models": stored_candidates(folder, logged)}


def _csv(rows: list[Json]) -> bytes:
    return csv_bytes(list(rows[0]), [list(row.values()) for row in rows])


def _frame(rows: list[Json], columns: list[str]) -> pl.DataFrame:
    return pl.DataFrame(rows, {name: COLUMN_TYPES.get(name, pl.Float64) for name in columns})
