"""Summaries of runs, comparisons, sweeps, analyses, plans and the reproduction."""

import json
import re
import shlex
import statistics

from hftd.reports.blocks import Block, Table, figures, shown, vector, with_error
from hftd.types import Json

MOST_POINTS = 200


def _task(config: Json) -> str:
    environment = config["environment"]
    training = config["training"]
    name = short_name(environment.get("id") or environment.get("simulator") or environment["kind"])
    return f"{name}{', live' * environment.get('live', False)}, {training['sampling']} sampling"


def _found(result: Json) -> list[tuple[str, float | None]]:
    """What gives the κ² that was asked for."""
    found = result.get("found", {})
    return [
        ("heterogeneity found", found.get("heterogeneity")),
        ("spread of rewards found", found.get("reward_spread")),
    ]


def short_name(method: str) -> str:
    """Without the folders of a `file.py:name`."""
    return re.sub(r"^[^=]*[/\\](?=[^/\\]+\.py:\w+$)", "", method)


def run(result: Json) -> list[Block]:
    config = result["config"]
    speed = result["updates"] / max(result["seconds"], 1e-9) / 1e6
    training = config["training"]
    first = " at first" if training["step_size"] == "auto" else ""
    final_error_se = (result["curve"]["error_se"] or [None])[-1]
    timing = f"{result['seconds']:.3g} s ({speed:.3g} million a second)"
    return [
        figures(
            f"{short_name(training['method'])} on {_task(config)}",
            ("agents", result["agents"]),
            ("κ²", result.get("found", {}).get("kappa2")),
            *_found(result),
            ("rounds", training["rounds"]),
            ("repeats", config["repeats"]),
            ("step size", result["step_size"] and shown(result["step_size"]) + first),
            ("share of the rounds averaged", result.get("averaged_share")),
            ("parameter error", with_error(result["error"], final_error_se)),
            ("that of the reference itself, about", result.get("reference_error")),
            ("value error", result["value_error"]),
            ("error against own solutions", result.get("own_error")),
            ("start value", result["start_value"]),
            ("start value of the target", result["target_start_value"]),
            ("bytes sent in a repeat", result["bytes_sent"]),
            ("updates", f"{result['updates']:,} in {timing}"),
        )
    ]


def compare(result: Json) -> list[Block]:
    rows = [
        (
            short_name(method["method"]),
            method["step_size"],
            "diverged" if method["diverged"] else with_error(method["error"], method["error_se"]),
            method["times_limit"],
            method["value_error"],
            method.get("own_error"),
            method["bytes_sent"],
        )
        for method in result["methods"]
    ]
    config = result["config"]
    caption = (
        f"Mean ± standard error of {config['repeats']:,} repeats, after "
        f"{config['training']['rounds']:,} rounds on equal numbers of transitions. "
        f"The statistical limit is {shown(result['statistical_limit'])}. "
        "The own error is against each agent's own solution."
    )
    header = ("method", "step", "error", "× limit", "value error", "own error", "bytes sent")
    return [Table(f"Methods on {_task(config)}", header, rows, caption)]


def mean_and_error(point: Json) -> tuple[float | None, float | None]:
    errors = point["errors"] or []
    if len(errors) < 2:
        return point["error"], None
    return point["error"], statistics.stdev(errors) / len(errors) ** 0.5


def setting(value: object) -> str:
    return short_name(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def sweep(result: Json) -> list[Block]:
    points = result["points"]
    rows = [
        (
            *map(setting, point["settings"].values()),
            "diverged" if point["diverged"] else with_error(*mean_and_error(point)),
        )
        for point in points[:MOST_POINTS]
    ]
    caption = "Mean ± standard error over the repeats."
    if len(points) > MOST_POINTS:
        caption += f" These are the first {MOST_POINTS} points."
    return [Table(f"Sweep of {len(points):,} points", (*result["keys"], "error"), rows, caption)]


def reproduce(result: Json) -> list[Block]:
    verdicts = [
        (
            f"{number}. {verdict['claim']}",
            "holds" if verdict["holds"] else "does not hold",
            "\n".join(verdict["evidence"]),
        )
        for number, verdict in enumerate(result["verdicts"], 1)
    ]
    rule = (
        "A claim holds if it does in each experiment that is listed, by more than two standard "
        "errors. A floor is the mean error over the last quarter of the rounds."
    )
    return [
        Table("The paper's claims", ("claim", "verdict", "evidence"), verdicts, rule, (0, 1, 2)),
        *_papers_tasks(result["tasks"]),
    ]


def _papers_tasks(tasks: list[Json]) -> list[Block]:
    """A result of an earlier release has only the constants."""
    title = "The tasks, with 10 agents"
    columns = {
        "task": "task",
        "dissimilarity": "dissimilarity",
        "kappa2": "κ²",
        "lambda": "λ",
        "heterogeneity": "heterogeneity",
        "reward_spread": "rewards shifted by ±",
        "discretisation_error": "θ* against true values",
    }
    columns = {key: name for key, name in columns.items() if key in tasks[0]}
    rows = [[task[key] for key in columns] for task in tasks]
    table = Table(title, tuple(columns.values()), rows, "The paper sets κ² = 1.")
    if "with_equal_rewards" not in tasks[0]:
        return [table]
    gridworld, car = (task["with_equal_rewards"] for task in tasks)
    return [
        table,
        "The paper does not say how it reaches κ² = 1. At this heterogeneity, winds give "
        f"{shown(gridworld['kappa2'])}, and gravity {shown(car['kappa2'])}, so we let the agents' "
        "rewards differ too, around the task's own. Claim 6 depends on that choice of ours: with "
        f"equal rewards, Mountain Car's θ* is only {shown(car['discretisation_error'])} from the "
        "true values. The steps, the numbers of agents and rounds, and γ = 0.9 are ours as well.",
        "True values are those of the mixture of the agents' environments. Mountain Car is live, "
        "and its true values come from a grid 16 times as fine as its tiles. Its distances from θ* "
        f"leave out the tiles that have under one step in 10,000; {tasks[1]['rare_features']} of "
        "those occur in the reference.",
    ]


def analyze(result: Json) -> list[Block]:
    chains = result["mixing"] or []
    config = result["config"]
    method = short_name(config["training"]["method"])
    times = [chain["time"] for chain in chains]
    own = [
        sum((a - b) ** 2 for a, b in zip(local, result["target"], strict=True))
        for local in result["local_targets"]
    ]
    kind = "exact" if result["prediction_exact"] else "approximate"
    blocks: list[Block] = [
        figures(
            f"The federation: {_task(config)}",
            ("target θ*", vector(result["target"])),
            ("start value", result["target_start_value"]),
            ("mean ‖θᵢ* − θ*‖²", statistics.mean(own)),
            ("λ", result["lambda"]),
            ("dissimilarity", result["dissimilarity"]),
            ("β²", result["beta2"]),
            ("κ²", result["kappa2"]),
            *_found(result),
            ("σ²", result["sigma2"]),
            ("slowest mixing rate", max((chain["rate"] for chain in chains), default=None)),
            ("longest mixing time", "never" if None in times else max(times, default=None)),
            caption="--json gives every θᵢ*, every chain, and the mixture environment.",
        ),
        figures(
            f"{method} after {config['training']['rounds']:,} rounds",
            ("stable", result["stable"]),
            ("settles at", vector(result["limit"])),
            ("error there", result["limit_error"]),
            (f"predicted error ({kind})", result["predicted_error"]),
            ("statistical limit", result["statistical_limit"]),
        ),
    ]
    for bound in result["theorems"]:
        blocks += _theorem(bound)
    return blocks + list(result["notes"])


def _theorem(bound: Json) -> list[Block]:
    if not bound["conditions"]:
        return [f"{bound['name']} does not apply. {bound['note']}"]
    rows = [(f"term: {name}", value) for name, value in bound["terms"].items()]
    rows.append(("bound", bound["bound"]))
    rows += [(one["statement"], "met" if one["met"] else "NOT met") for one in bound["conditions"]]
    rows.append(("largest step that meets them all", bound["largest_step"]))
    caption = bound["note"] or ""
    if not bound["conditions_hold"]:
        caption = f"A condition is not met, so the bound is not proven here. {caption}"
    return [Table(f"{bound['name']} at α = {shown(bound['step_size'])}", (), rows, caption)]


def plan(result: Json) -> list[Block]:
    if not result["feasible"]:
        return [f"No plan reaches an error of {shown(result['wanted_error'])}. {result['reason']}"]
    settings = (
        f"{key}={json.dumps(value, separators=(',', '='))}"
        for key, value in result["overrides"].items()
    )
    steps = result["local_steps"]
    kind = "exact" if result["prediction_exact"] else "approximate"
    return [
        figures(
            f"Plan for an error of {shown(result['wanted_error'])}",
            ("step size", result["step_size"]),
            ("local steps", vector(steps) if isinstance(steps, list) else setting(steps)),
            ("rounds", result["rounds"]),
            ("bytes sent", result["bytes_sent"]),
            (f"expected error ({kind})", result["predicted_error"]),
        ),
        "Run it with: " + " ".join(f"--set {shlex.quote(text)}" for text in settings),
    ]
