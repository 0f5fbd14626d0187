"""Which form a site's equations take. The solver decides it, by announcing a block or none."""

from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.systems.matrices import MatrixSystem
from hftd.site.systems.system import SiteSystem


def system_of(rows: Rows, problem: TDProblem) -> SiteSystem:
    """Return these rows' part of the problem's equations."""
    if rows.setup.block is None:
        return MatrixSystem(rows, problem)
    # Numba takes a while to load, and matrices do without it.
    from hftd.site.systems.products import ProductSystem

    return ProductSystem(rows, problem)
