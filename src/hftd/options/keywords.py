"""Made from the options by `scripts/write_reference.py`, for type checkers. Do not edit."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from hftd.logs.policies import PolicyFunction


class FitKeywords(TypedDict, total=False):
    reward: str | None
    site: str | None
    episode: str | None
    order: str | None
    ends: str | None
    terminal: str | None
    causes: Sequence[str] | None
    truncated: str | None
    duration: str | None
    stop: str | None
    start: str | None
    time: str | None
    until: float | str | None
    history: bool
    origin: float | str | None
    rate: float | str | None
    horizon: float | None
    by: Sequence[str]
    missing: str
    cluster: str | None
    holdout: float | str | None
    seed: int
    features: Sequence[str]
    auto: bool
    categorical: Sequence[str]
    interactions: Sequence[Sequence[str]]
    bins: Mapping[str, int | Sequence[float]]
    tiles: Sequence[Mapping[str, Any]]
    spacing: str
    reference: Mapping[str, str]
    intercept: bool
    standardize: bool
    centre: bool
    ridge: float | str
    gamma: float
    trace: float | str
    method: str
    weights: str
    rounds: int
    tolerance: float | None
    step_size: float | str
    local_steps: int | None
    personalize: bool
    reward_label: str | None
    episode_label: str | None
    decimal: str | None
    date_format: str | None
    time_zone: str | None
    day_starts: str | None
    sheet: str | None
    encoding: str | None
    missing_values: Sequence[str] | None
    time_unit: str | None
    codes: Sequence[str] | None
    recode: Mapping[str, Mapping[str, str]] | None
    as_written: Sequence[str] | None
    short_rows: str | None
    totals: str | None


class EvaluationKeywords(FitKeywords, total=False):
    action: str
    propensity: str | None
    policy: Mapping[str, str | PolicyFunction] | Sequence[str]
    clip: float | None
    cost: Mapping[str, float] | None


class LearningKeywords(EvaluationKeywords, total=False):
    allowed: str | None
    simple: int | None


class StudyKeywords(LearningKeywords, total=False):
    learn: bool
