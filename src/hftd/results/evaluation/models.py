"""The candidates' models in a folder. Their design is stored once, with the logged policy's."""

import numpy as np

from hftd.results.model import Model
from hftd.storage.files import json_bytes, npz_arrays, npz_bytes, require_known_format
from hftd.storage.folders import Folder, damaged
from hftd.types import Arrays

# Format 1 knew no flaws.
FORMAT = 2
INDEX = "candidates.json"
ARRAYS = "candidates.npz"


def candidate_files(models: dict[str, Model]) -> dict[str, bytes]:
    arrays: Arrays = {}
    for position, model in enumerate(models.values()):
        arrays[f"theta-{position}"] = model.theta
        arrays[f"unseen-{position}"] = np.array(model.unseen, np.int64)
        if model.covariance_root is not None:
            arrays[f"covariance_root-{position}"] = model.covariance_root
    candidates = [
        {"name": name, "degrees_of_freedom": model.degrees_of_freedom, "flaw": model.flaw}
        for name, model in models.items()
    ]
    index = {"format": FORMAT, "candidates": candidates}
    return {INDEX: json_bytes(index), ARRAYS: npz_bytes(arrays)}


def stored_candidates(folder: Folder, logged: Model) -> dict[str, Model]:
    """Return the models in a finished folder, by their candidates' names."""
    index = folder.read_json(INDEX)
    arrays = npz_arrays(folder.read(ARRAYS), folder.path)
    models = {}
    try:
        require_known_format(f"The candidates in {folder.path}", index["format"], FORMAT)
        for position, candidate in enumerate(index["candidates"]):
            models[candidate["name"]] = logged.for_candidate(
                theta=arrays[f"theta-{position}"],
                root=arrays.get(f"covariance_root-{position}"),
                degrees=candidate["degrees_of_freedom"],
                unseen=arrays[f"unseen-{position}"].tolist(),
                flaw=candidate.get("flaw"),
            )
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(folder.path / INDEX) from error
    return models
