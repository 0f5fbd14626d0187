"""Warnings about some rows of a table, which add up over its batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hftd.errors import listing


@dataclass(frozen=True)
class Caveat:
    """So many `rows` are `such`, for the sake of some `names`, each with its place in a list."""

    such: str
    outcome: str
    names: frozenset[tuple[int, str]] = frozenset()
    rows: int = 0

    def __str__(self) -> str:
        if not self.such:
            return self.outcome
        names = listing([name for _, name in sorted(self.names)])
        return f"Rows with {self.such} ({names}): {self.rows:,}. {self.outcome}"


@dataclass
class Caveats:
    """Those of each candidate by its name, and those of the logged policy under None."""

    by_policy: dict[str | None, dict[tuple[str, str], Caveat]] = field(default_factory=dict)

    def add(self, policy: str | None, caveats: Iterable[Caveat]) -> None:
        known = self.by_policy.setdefault(policy, {})
        for caveat in caveats:
            kind = (caveat.such, caveat.outcome)
            earlier = known.get(kind, Caveat(*kind))
            known[kind] = Caveat(*kind, earlier.names | caveat.names, earlier.rows + caveat.rows)

    def include(self, later: "Caveats") -> None:
        for policy, caveats in later.by_policy.items():
            self.add(policy, caveats.values())

    def sentences(self) -> Iterator[str]:
        of_logged = list(map(str, self.by_policy[None].values()))
        yield from of_logged
        for policy, caveats in self.by_policy.items():
            texts = (text for text in map(str, caveats.values()) if text not in of_logged)
            yield from (f"Policy '{policy}': {text}" for text in texts)
