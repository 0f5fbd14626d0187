"""`StoredRule`: a learned rule as a model. Its design is stored with the logged policy's model."""

from dataclasses import asdict, dataclass

import numpy as np

from hftd.design.design import Design
from hftd.logs.columns import RARE_LEVEL, Columns, Labels
from hftd.logs.fingerprints import Fingerprints
from hftd.site.learning.rule import Chosen, Condition, DecisionRule, Leaf, RuleBasis
from hftd.storage.files import json_bytes, npz_arrays, npz_bytes, require_known_format
from hftd.storage.folders import Folder, damaged
from hftd.types import Arrays, Floats

FORMAT = 1
INDEX = "rule.json"
ARRAYS = "rule.npz"


@dataclass(frozen=True, eq=False)
class StoredRule:
    """A rule, with all that it takes to apply it to other rows.

    Attributes:
        allowed: The column that lists each row's actions, if they are limited.
        episodes: The fingerprints of those that it was learned on. Of a study, only a site's own
            copy has any.
    """

    basis: RuleBasis
    rule: DecisionRule
    allowed: str | None
    episodes: Fingerprints | None = None

    def choices(
        self, design: Design, columns: Columns, time: Floats, lists: Labels | None
    ) -> Chosen:
        """Return each row's action or `KEEP`, and its expected gain."""
        columns = dict(columns)
        for column, known in design.levels.items():
            labels = columns[column]
            assert isinstance(labels, Labels)
            if RARE_LEVEL in known:
                # A study has pooled the levels that it could not name, and valued the rule on them.
                others = set(labels.levels).difference(known)
                columns[column] = labels.renamed(dict.fromkeys(others, RARE_LEVEL))
        situations = self.basis.situations(design, columns, time, lists)
        actions, gains = self.rule.choices(situations)
        return Chosen(actions[situations.of_row], gains[situations.of_row])

    def files(self) -> dict[str, bytes]:
        basis = self.basis
        rule = self.rule
        index = {
            "format": FORMAT,
            "actions": basis.actions,
            "allowed": self.allowed,
            "binding": None if basis.binding is None else basis.binding.tolist(),
            "least_gain": rule.least_gain,
            "leaves": None if rule.leaves is None else [asdict(leaf) for leaf in rule.leaves],
            "cells": basis.cells.to_dict(),
        }
        arrays: Arrays = {
            "coefficients": rule.coefficients,
            "propensities": basis.propensities,
            "vetoes": rule.vetoes,
            **(vars(self.episodes) if self.episodes else {}),
        }
        return {INDEX: json_bytes(index), ARRAYS: npz_bytes(arrays)}

    @classmethod
    def stored_in(cls, folder: Folder) -> "StoredRule":
        index = folder.read_json(INDEX)
        arrays = npz_arrays(folder.read(ARRAYS), folder.path)
        try:
            require_known_format(f"The rule in {folder.path}", index["format"], FORMAT)
            binding = None if index["binding"] is None else np.array(index["binding"], np.int64)
            cells = Design.model_validate(index["cells"])
            leaves = index["leaves"] and [
                Leaf([Condition(**each) for each in leaf["conditions"]], leaf["action"])
                for leaf in index["leaves"]
            ]
            return cls(
                RuleBasis(index["actions"], cells, arrays["propensities"], binding),
                DecisionRule(arrays["coefficients"], arrays["vetoes"], index["least_gain"], leaves),
                index["allowed"],
                Fingerprints(arrays["named"], arrays["contents"]) if "named" in arrays else None,
            )
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(folder.path / INDEX) from error
