"""A site's own part of the equations Aθ = b: as matrices, or as products with A."""

from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.site import Site
from hftd.site.systems.matrices import MatrixSystem, OwnMatrices
from hftd.site.systems.system import OwnSystem, SiteSystem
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


def own_system(site: Site, problem: TDProblem) -> OwnSystem:
    """Return the problem's equations on the site's rows alone."""
    if site.setup.block is None or site.setup.chosen_design.windows:
        return OwnMatrices(site, problem, system_of)
    from hftd.site.systems.products import OwnProducts

    return OwnProducts(site, problem)
