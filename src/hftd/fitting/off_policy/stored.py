"""What the folder of an evaluation holds beside its result's JSON."""

import numpy as np

from hftd.fitting.model import Model
from hftd.fitting.off_policy.results import PolicyFindings, PolicySetResult
from hftd.settings import toml_bytes
from hftd.storage.files import json_bytes, npz_arrays, npz_bytes, require_known_format
from hftd.storage.folders import Folder, damaged
from hftd.text import csv_bytes
from hftd.types import Arrays, Json

KIND = "evaluate"
FORMAT = 1
INDEX = "candidates.json"
ARRAYS = "candidates.npz"
POLICY_FIELDS = (
    *("verdict", "value", "value_se", "difference", "difference_se", "interval_factor"),
    *("effective_episodes", "unsupported_share", "clipped_share"),
)


def policy_rows(result: PolicyFindings) -> list[Json]:
    """Each estimate has a column, and so has its standard error."""
    rows = []
    for policy in result.policies:
        row = {"policy": policy.name} | {field: getattr(policy, field) for field in POLICY_FIELDS}
        for name, value in policy.estimates.items():
            row |= {name: value, f"{name}_se": policy.estimates_se[name]}
        rows.append(row)
    return rows


def set_rows(result: PolicyFindings, sets: str) -> list[Json]:
    """`sets` is "sites" or "groups"."""
    fields = set_fields(sets)
    return [
        {"policy": policy.name} | {field: getattr(row, field) for field in fields}
        for policy in result.policies
        for row in getattr(policy, sets)
    ]


def set_fields(sets: str) -> list[str]:
    return [name for name in PolicySetResult.model_fields if name != "column" or sets == "groups"]


def files(result: PolicyFindings) -> dict[str, bytes]:
    tables = {sets: set_rows(result, sets) for sets in ("sites", "groups")}
    tables["policies"] = policy_rows(result)
    return {
        **result.model.files(),
        **_candidate_files(result.candidate_models),
        "config.toml": toml_bytes(result.options),
        **{f"{name}.csv": _table(rows) for name, rows in tables.items() if rows},
    }


def fields_in(folder: Folder) -> Json:
    logged = Model.stored_in(folder)
    models = {"model": logged, "candidate_models": candidate_models(folder, logged)}
    return {**folder.result(), **models, "origin": folder.origin}


def candidate_models(folder: Folder, logged: Model) -> dict[str, Model]:
    """All else that they need, such as the design, is in the `logged` policy's model."""
    index = folder.read_json(INDEX)
    arrays = npz_arrays(folder.read(ARRAYS), folder.path)
    models = {}
    try:
        require_known_format(f"The candidates in {folder.path}", index["format"], FORMAT)
        for position, candidate in enumerate(index["candidates"]):
            models[candidate["name"]] = logged.for_candidate(
                theta=arrays[f"theta-{position}"],
                covariance_root=arrays.get(f"covariance_root-{position}"),
                degrees=candidate["degrees_of_freedom"],
                unseen=arrays[f"unseen-{position}"].tolist(),
            )
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(folder.path / INDEX) from error
    return models


def _candidate_files(models: dict[str, Model]) -> dict[str, bytes]:
    arrays: Arrays = {}
    for position, model in enumerate(models.values()):
        arrays[f"theta-{position}"] = model.theta
        arrays[f"unseen-{position}"] = np.array(model.unseen, np.int64)
        if model.covariance_root is not None:
            arrays[f"covariance_root-{position}"] = model.covariance_root
    candidates = [
        {"name": name, "degrees_of_freedom": model.degrees_of_freedom}
        for name, model in models.items()
    ]
    index = {"format": FORMAT, "candidates": candidates}
    return {INDEX: json_bytes(index), ARRAYS: npz_bytes(arrays)}


def _table(rows: list[Json]) -> bytes:
    return csv_bytes(list(rows[0]), [list(row.values()) for row in rows])
