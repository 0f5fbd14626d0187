"""`ValueRegressor`: a fit as an estimator of scikit-learn, which only this module needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.options import EpisodeOptions
from hftd.logs.reading import read_logs
from hftd.logs.sources import named_sources
from hftd.options.fit import FitOptions
from hftd.options.log_format import log_format
from hftd.site.setup import Setup
from hftd.site.site import Site
from hftd.tasks.fit.task import fit
from hftd.types import Floats

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import validation
except ModuleNotFoundError:

    class RegressorMixin:  # type: ignore[no-redef]
        """It lets the name be imported, and says what is missing once it is used."""

        def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
            raise ImportError("ValueRegressor needs scikit-learn: pip install 'hftd[sklearn]'.")

    BaseEstimator = object

REWARD = "(reward)"
EPISODE = "(episode)"


class ValueRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A value model for scikit-learn's pipelines, searches and cross-validation.

    Without an `episode`, each row is one, and this is a regression. With one, `y` has the rewards,
    the predictions are values, and `score` compares them with the returns.

    Args:
        auto: Whether to choose curves, interactions and ridges from the data.
        gamma: The discount, from 0 to 1.
        episode: The column of `X` that tells episodes apart.
        order: The column with the order of an episode's rows, or with their dates.
        site: The column that names a row's site.
        cluster: The column whose rows are held out together when terms are judged.
        categorical: The numeric columns to treat as categories. Text always is.
        ridge: Without `auto`, a number or "auto".
        seed: For the episodes that are set aside.
        options: Any other options of `hftd.fit`. By default the features are all columns that
            have no role, episodes terminate, and missing values are imputed.

    Attributes:
        result_: The `FitResult`, for its intervals, `hftd.report` and `hftd.export`.

    Examples:
        >>> import numpy as np
        >>> from sklearn.model_selection import cross_val_score
        >>> X = np.random.default_rng(0).random((600, 3))
        >>> scores = cross_val_score(hftd.ValueRegressor(), X, np.sin(6 * X[:, 0]) + X[:, 1], cv=3)
        >>> bool(scores.min() > 0.99)
        True
    """

    def __init__(
        self,
        *,
        auto: bool = True,
        gamma: float = 1.0,
        episode: str | None = None,
        order: str | None = None,
        site: str | None = None,
        cluster: str | None = None,
        categorical: Sequence[str] = (),
        ridge: float | str = 0.0,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.auto = auto
        self.gamma = gamma
        self.episode = episode
        self.order = order
        self.site = site
        self.cluster = cluster
        self.categorical = categorical
        self.ridge = ridge
        self.seed = seed
        self.options = options

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the model.

        Args:
            X: A pandas or Polars frame, or an array, whose columns are then x0, x1 and so on.
            y: Each row's reward.

        Returns:
            The estimator.
        """
        log, options = self._log(self._table(X, reset=True), y)
        self.result_ = fit(log, **options)
        return self

    def predict(self, X: Any) -> Floats:
        """Give each row its value.

        Args:
            X: Rows with the columns of the fit. A new level counts as an average one.

        Returns:
            The values.
        """
        validation.check_is_fitted(self)
        return self.result_.predict(self._table(X, reset=False), unseen="average").values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²: the share of the returns' variance that the values explain.

        Args:
            X: Rows of whole episodes.
            y: Their rewards.
            sample_weight: What each row counts for.

        Returns:
            At most 1.
        """
        table = self._table(X, reset=False)
        return float(super().score(X, self._returns(table, y), sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, reset: bool) -> Any:
        """A frame keeps the types of its columns, which tell numbers from categories."""
        is_frame = hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
        checks = {"skip_check_array": is_frame, "ensure_all_finite": "allow-nan"}
        checked = validation.validate_data(self, X, reset=reset, **checks)
        if is_frame:
            return checked
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(checked.shape[1])])
        return pl.DataFrame(checked.astype(float), list(names), orient="row")

    def _log(self, table: Any, y: Any) -> tuple[Any, dict[str, Any]]:
        """Return the table with its rewards and episodes, and the options of a fit."""
        given = {key: value for key, value in self.get_params().items() if value is not None}
        options = given.pop("options", {})
        options = {"site": "", "episode": EPISODE, "missing": "impute"} | given | dict(options)
        options |= {"reward": REWARD, "categorical": list(options["categorical"])}
        options |= {} if "terminal" in options else {"ends": options.get("ends", "terminal")}
        roles = EpisodeOptions.checked(
            {key: options[key] for key in options.keys() & EpisodeOptions.declared()}
        )
        options.setdefault(
            "features", [name for name in table.columns if name not in roles.role_columns]
        )
        rewards = _rewards(table, y)
        added = {REWARD: rewards, EPISODE: np.arange(len(rewards))}
        is_polars = isinstance(table, pl.DataFrame)
        return table.with_columns(**added) if is_polars else table.assign(**added), options

    def _returns(self, table: Any, y: Any) -> Floats:
        """Return each row's discounted sum of the rewards up to its episode's end."""
        log, given = self._log(table, y)
        options = FitOptions.checked(given)
        if (
            options.ends != "terminal"
            or options.truncated
            or options.horizon
            or not options.counts_steps
        ):
            raise InputError(
                "A score needs whole episodes of steps, without a horizon. For others, use "
                "hftd.check(estimator.result_, data)."
            )
        if options.episode == EPISODE:
            return _rewards(table, y)
        # The rows' numbers go through the reader as a column, so that they are sorted as in a fit.
        wanted = replace(log_format(options), states={EPISODE: "numbers"}, shrinks_levels=True)
        returns = np.zeros(len(table))
        for own in read_logs(named_sources(log), wanted)[0]:
            site = Site.holding(own)
            site.adopt(Setup(options))
            returns[np.asarray(own.columns[EPISODE], np.int64)] = site.all_rows.returns
        return returns


def _rewards(table: Any, y: Any) -> Floats:
    rewards = validation.column_or_1d(y, dtype=float, warn=True)
    validation.assert_all_finite(rewards, input_name="y")
    validation.check_consistent_length(table, rewards)
    return np.asarray(rewards)
