"""`Evaluation`: what was found of the candidates, and what can be done with it in a script."""

from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field, InstanceOf

from hftd.errors import InputError, suggestion
from hftd.fitting.off_policy import stored
from hftd.fitting.off_policy.results import PolicyFindings, PolicyResult
from hftd.fitting.predict import Prediction, predict
from hftd.fitting.valuation import Unseen
from hftd.logs.sources import Source
from hftd.reports import evaluation_summary
from hftd.reports.blocks import with_error
from hftd.reports.summary import Summarised, Summary
from hftd.storage.folders import Origin, new_folder
from hftd.types import Json, PathLike

COLUMN_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(["policy", "verdict", "column", "name"], pl.String),
    "episodes": pl.Int64,
}


class Evaluation(Summarised, PolicyFindings):
    """What `evaluate` returns, and a study with policies.

    Attributes:
        logged_value: The value of what was done: the ordinary fit's start value.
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

    origin: InstanceOf[Origin] = Field(exclude=True, repr=False)

    def __repr__(self) -> str:
        verdicts = {policy.name: policy.verdict for policy in self.policies}
        return (
            f"Evaluation(logged_value={with_error(self.logged_value, self.logged_value_se)}, "
            f"policies={verdicts}, episodes={self.episodes}, warnings={len(self.warnings)})"
        )

    def policy(self, name: str) -> PolicyResult:
        """One of the candidates.

        Args:
            name: Its name.

        Returns:
            Its figures.

        Examples:
            >>> result = hftd.evaluate(config=hftd.example() / "repairs.toml")
            >>> result.policy("never").rule
            'always:run'
        """
        by_name = {policy.name: policy for policy in self.policies}
        if name not in by_name:
            raise InputError(f"There is no policy '{name}'. {suggestion(name, by_name)}")
        return by_name[name]

    def summary(self) -> str:
        """The sentences and tables that the command prints, and the warnings.

        Returns:
            Text, which a notebook shows as tables.

        Examples:
            >>> summary = hftd.evaluate(config=hftd.example() / "repairs.toml").summary()
            >>> "'early' is better than what was done" in summary
            True
        """
        return self._summary()

    def _summary(self) -> Summary:
        return Summary.of(evaluation_summary.evaluation(self.to_dict()), self.warnings)

    def policy_frame(self) -> pl.DataFrame:
        """The candidates as a table.

        Returns:
            A Polars frame with a row for each, and a column for each estimate and diagnostic.

        Examples:
            >>> result = hftd.evaluate(config=hftd.example() / "repairs.toml")
            >>> result.policy_frame().sort("difference")["policy"].to_list()
            ['never', 'early']
        """
        rows = stored.policy_rows(self)
        return _frame(rows, list(rows[0]))

    def site_frame(self) -> pl.DataFrame:
        """Each candidate at each site.

        Returns:
            A Polars frame with `policy`, and the fields of a `PolicySetResult`.

        Examples:
            >>> hftd.evaluate(config=hftd.example() / "repairs.toml").site_frame().height
            6
        """
        return _frame(stored.set_rows(self, "sites"), ["policy", *stored.set_fields("sites")])

    def group_frame(self) -> pl.DataFrame:
        """Each candidate in each group.

        Returns:
            A Polars frame with `policy`, and the fields of a `PolicySetResult`.

        Examples:
            >>> result = hftd.evaluate(config=hftd.example() / "repairs.toml", by="wear")
            >>> result.group_frame()["column"][0]
            'wear'
        """
        return _frame(stored.set_rows(self, "groups"), ["policy", *stored.set_fields("groups")])

    def predict(
        self, data: Source, *, unseen: Unseen = "error", time: str | None = None, **reading: Any
    ) -> Prediction:
        """Give each row of a table its value under every policy, as `hftd.predict` does.

        Args:
            data: A path, or a Polars or pandas frame. It needs the feature columns only.
            unseen: What a row gets that has a level which the logs never showed.
            time: With a horizon, the column with the time since the episode's start.
            **reading: `decimal`, `sheet`, `encoding`, `missing_values` or `time_unit`.

        Returns:
            The logged policy's values, and each candidate's under `policies`.

        Examples:
            >>> import polars as pl
            >>> result = hftd.evaluate(config=hftd.example() / "repairs.toml")
            >>> predicted = result.predict(pl.DataFrame({"wear": ["high"]}))
            >>> bool(predicted.policies["early"].values[0] > predicted.values[0])
            True
        """
        return predict(self, data, unseen=unseen, time=time, **reading)

    def save(self, folder: PathLike) -> Path:
        """Store the result, as `out` would have.

        Args:
            folder: A new folder, for `hftd.load`, `hftd predict` and `hftd report`.

        Returns:
            The folder.

        Examples:
            >>> result = hftd.evaluate(config=hftd.example() / "repairs.toml")
            >>> hftd.load(result.save("what-if")).policies == result.policies
            True
        """
        with new_folder(Path(folder), stored.KIND, self.origin.job) as own:
            own.finish(self.to_dict(), stored.files(self), self.origin)
        return Path(folder)


def _frame(rows: list[Json], columns: list[str]) -> pl.DataFrame:
    return pl.DataFrame(rows, {name: COLUMN_TYPES.get(name, pl.Float64) for name in columns})
