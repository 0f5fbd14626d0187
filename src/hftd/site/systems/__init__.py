"""A site's own part of the equations Aθ = b: as matrices, or as products with A."""

from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.systems.matrices import MatrixSystem
from hftd.site.systems.system import SiteSystem
from hftd.site.systems.windowed import WindowedSystem


def system_of(rows: Rows, problem: TDProblem) -> SiteSystem:
    """Return these rows' part of the problem's equations."""
    if rows.design.windows:
        return WindowedSystem(rows, problem)
    if rows.setup.block is None:
        return MatrixSystem(rows, problem)
    # Numba takes a while to load, and matrices do without it.
    from hftd.site.systems.products import ProductSystem

    return ProductSystem(rows, problem)
