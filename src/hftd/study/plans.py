"""The plan that a site has previewed. It answers no other."""

from pathlib import Path

from hftd.design.design import Design
from hftd.design.options import Tiles
from hftd.design.terms import Group
from hftd.options.fit import FitOptions
from hftd.protocol.query import Refusal
from hftd.settings.table import read_toml, toml_bytes
from hftd.site.setup import Setup
from hftd.storage.files import write_atomically

PREVIEWED_FILE = "previewed.toml"
NOT_PREVIEWED = "the study's plan is not the one that it previewed"


def note_as_previewed(folder: Path, options: FitOptions) -> None:
    write_atomically(folder / PREVIEWED_FILE, toml_bytes(options.as_json()))


def require_previewed(folder: Path, setup: Setup) -> None:
    """Refuse other options than those previewed, and features that do not follow from them."""
    path = folder / PREVIEWED_FILE
    previewed = read_toml(path) if path.exists() else {}
    # An option that came after the preview is as it was, as long as it has its default.
    compared = {*previewed, *setup.options.changes()}
    asked = {key: value for key, value in setup.options.as_json().items() if key in compared}
    if differing := [key for key in previewed | asked if previewed.get(key) != asked.get(key)]:
        raise Refusal(
            NOT_PREVIEWED,
            details=f"They differ in {', '.join(differing)}. Get the new plan, and preview it.",
        )
    if setup.design and not _follows(setup.design, setup.options):
        raise Refusal(NOT_PREVIEWED, details="Its features do not follow from its options.")


def _follows(design: Design, options: FitOptions) -> bool:
    planned = [{column} for column in options.feature_columns]
    planned += [set(), *map(set, options.interactions)]
    if options.history and design.history:
        planned += [{*columns, name} for columns in planned for name in design.history.names]
    given = [term for term in design.terms if not term.found]
    groups = [group for term in given for group in term.groups]
    return (
        all(set(term.columns) in planned for term in given)
        and (options.auto or len(given) == len(design.terms))
        and all(_has_planned_bins(group, options) for group in groups)
        and all(_shape(tiles) in map(_shape, options.tiles) for tiles in design.tiles)
        and (design.timing is None or design.timing.horizon == options.horizon)
        and (design.history is not None) == options.history
        and (design.windows is not None) == options.has_windows
    )


def _has_planned_bins(group: Group, options: FitOptions) -> bool:
    """Small bins may have been merged."""
    if group.edges is None:
        return group.is_category
    bins = options.bins.get(group.column, 0)
    return len(group.edges) < bins if isinstance(bins, int) else set(group.edges) <= set(bins)


def _shape(tiles: Tiles) -> tuple[object, ...]:
    return tiles.columns, tiles.tiles, tiles.tilings
