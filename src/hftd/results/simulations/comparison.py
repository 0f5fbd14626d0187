"""`Comparison`: several methods on the same samples."""

from typing import TYPE_CHECKING

from hftd.display.blocks import Block, Table, shown, with_error
from hftd.display.summary import Summarised
from hftd.results.simulations import frames
from hftd.results.simulations.run import Curve
from hftd.results.simulations.settings import ShownConfig, short_name
from hftd.types import Json
from hftd.types.result import Result, if_recorded

if TYPE_CHECKING:
    import polars


class MethodResult(Result):
    """One method of a comparison. If it diverged, its figures are None.

    Attributes:
        method: Its name.
        diverged: Whether a repeat diverged.
        step_size: Its first step size.
        error: The final parameter error, as the mean over the repeats.
        error_se: The standard error of that mean.
        value_error: The final value error.
        times_limit: The error as a multiple of the statistical limit.
        transitions: The transitions drawn in one repeat.
        bytes_sent: What one repeat sends, both ways.
        own_error: The final error of the model that each agent uses, against its own solution.
        curve: The errors by round, samples, bytes and simulated time.
    """

    method: str
    diverged: bool = False
    step_size: float | None = None
    error: float | None = None
    error_se: float | None = None
    value_error: float | None = None
    times_limit: float | None = None
    transitions: float | None = None
    bytes_sent: int | None = None
    own_error: float | None = if_recorded()
    curve: Curve | None = None


class Comparison(Summarised):
    """What `compare` returns.

    Attributes:
        methods: One row per method, in the order asked for.
        statistical_limit: The least error of any method with these transitions, if affordable.
        warnings: Those of each run, after its method's name.
        config: The configuration that the methods share.

    Examples:
        >>> comparison = hftd.compare(methods=["hftd", "local"])
        >>> min(comparison.methods, key=lambda row: row.error).method
        'hftd'
    """

    methods: list[MethodResult]
    statistical_limit: float | None
    warnings: list[str]
    config: Json

    def table(self) -> "polars.DataFrame":
        """The curves as a tidy table.

        Returns:
            One row per method and recorded round. A method that diverged has none.

        Examples:
            >>> hftd.compare(methods=["hftd", "local"]).table().columns[:6]
            ['method', 'round', 'samples', 'bytes', 'time', 'error']
        """
        names = [row.method for row in self.methods]
        return frames.curves_table([row.curve for row in self.methods], {"method": names})

    def _blocks(self) -> list[Block]:
        rows = [
            (
                short_name(method.method),
                method.step_size,
                "diverged" if method.diverged else with_error(method.error, method.error_se),
                method.times_limit,
                method.value_error,
                method.own_error,
                method.bytes_sent,
            )
            for method in self.methods
        ]
        config = ShownConfig.model_validate(self.config)
        caption = (
            f"Mean ± standard error of {config.repeats:,} repeats, after "
            f"{config.training.rounds:,} rounds on equal numbers of transitions. "
            f"The statistical limit is {shown(self.statistical_limit)}. "
            "The own error is against each agent's own solution."
        )
        header = ("method", "step", "error", "× limit", "value error", "own error", "bytes sent")
        return [Table(f"Methods on {config.task}", header, rows, caption)]
