"""The result of a reproduction."""

from pydantic import Field

from hftd.display.blocks import Block, Table, shown
from hftd.display.summary import Summarised
from hftd.types import Json
from hftd.types.result import Result


class Verdict(Result):
    """One claim of the paper, put to the test.

    Attributes:
        claim: The claim, in a sentence.
        holds: Whether it holds in each of its experiments, by over two standard errors.
        evidence: What was measured, in a sentence for each of those.
    """

    claim: str
    holds: bool
    evidence: list[str]


class Reproduction(Summarised):
    """What `reproduce` returns.

    Attributes:
        verdicts: The paper's six claims, in its order.
        figures: The curves of each figure's panels, against θ* and against the true values. A
            figure that the paper does not have is marked as `ours`.
        speed_up: Ours: the final error, measured and predicted, by method and number of agents.
        tasks: Each task's κ² and what had to vary for it, λ, discretisation error and value map.
        warnings: What may make these figures mislead.
        config: The seed and the number of repeats.

    Examples:
        >>> hftd.reproduce(repeats=2).figures[0]["name"]
        'gridworld-iid'
    """

    verdicts: list[Verdict]
    figures: list[Json] = Field(repr=False)
    speed_up: list[Json]
    tasks: list[Json] = Field(repr=False)
    warnings: list[str]
    config: Json

    def _blocks(self) -> list[Block]:
        verdicts = [
            (
                f"{number}. {verdict.claim}",
                "holds" if verdict.holds else "does not hold",
                "\n".join(verdict.evidence),
            )
            for number, verdict in enumerate(self.verdicts, 1)
        ]
        rule = (
            "A claim holds if it does in each experiment that is listed, by more than two standard "
            "errors. A floor is the mean error over the last quarter of the rounds."
        )
        return [
            Table(
                "The paper's claims", ("claim", "verdict", "evidence"), verdicts, rule, (0, 1, 2)
            ),
            *_task_blocks([PaperTask.model_validate(task) for task in self.tasks]),
        ]


class EqualRewards(Result):
    """What a task's constants would be if its agents' rewards did not differ."""

    kappa2: float
    discretisation_error: float


class PaperTask(Result):
    """One of a reproduction's `tasks`, with types."""

    task: str
    dissimilarity: float
    kappa2: float
    lambda_: float = Field(validation_alias="lambda")
    heterogeneity: float | None
    reward_spread: float | None
    rare_features: int | None
    discretisation_error: float | None
    with_equal_rewards: EqualRewards | None
    value_map: Json | None


def _task_blocks(tasks: list[PaperTask]) -> list[Block]:
    header = (
        *("task", "dissimilarity", "κ²", "λ", "heterogeneity"),
        *("rewards shifted by ±", "θ* against true values"),
    )
    rows = [
        (
            *(task.task, task.dissimilarity, task.kappa2, task.lambda_, task.heterogeneity),
            *(task.reward_spread, task.discretisation_error),
        )
        for task in tasks
    ]
    table = Table("The tasks, with 10 agents", header, rows, "The paper sets κ² = 1.")
    gridworld, car = (task.with_equal_rewards for task in tasks)
    if not (gridworld and car):
        return [table]
    return [
        table,
        "The paper does not say how it reaches κ² = 1. At this heterogeneity, winds give "
        f"{shown(gridworld.kappa2)}, and gravity {shown(car.kappa2)}, so we let the agents' "
        "rewards differ too, around the task's own. Claim 6 depends on that choice of ours: with "
        f"equal rewards, Mountain Car's θ* is only {shown(car.discretisation_error)} from the "
        "true values. The steps, the numbers of agents and rounds, and γ = 0.9 are ours as well.",
        "True values are those of the mixture of the agents' environments. Mountain Car is live, "
        "and its true values come from a grid 16 times as fine as its tiles. Its distances from θ* "
        f"leave out the tiles that have under one step in 10,000; {tasks[1].rare_features} of "
        "those occur in the reference.",
    ]
