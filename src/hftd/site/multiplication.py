"""The query of the Krylov solver: products with A, and local steps."""

from dataclasses import dataclass
from typing import Annotated

from hftd.protocol.fields import Shape, SomeRows
from hftd.protocol.parts import Part, Scattered
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.site.systems.effort import Workload
from hftd.td.wide_solver import MEASURED, Operands, Products
from hftd.types import Floats

Columns = Annotated[Floats, Shape("features", None)]
SparseColumns = Annotated[Scattered, SomeRows("features", None)]


@dataclass(frozen=True)
class ProductRequest(Operands):
    """The `Operands` for the A of one problem, with the shapes that are checked on its way."""

    models: Columns
    pulls: Columns
    decays: Columns
    problem: TDProblem


@dataclass(frozen=True)
class ProductSums(Part):
    """`Products` as a weighted sum. A site sends the rows of its own features alone."""

    products: SparseColumns
    value_squares: Annotated[Floats, Shape(MEASURED)]
    changes: SparseColumns

    def response(self) -> Products:
        return Products(self.products.to_array(), self.value_squares, self.changes.to_array())

    def fits(self, request: Operands) -> bool:
        widths = [array.pieces[0][1].shape[1] for array in (self.products, self.changes)]
        wanted = [request.models.shape[1] - MEASURED, request.pulls.shape[1]]
        return widths == wanted and bool((self.value_squares >= 0).all())


@dataclass(frozen=True)
class Multiply(SumOverRows[dict[str, ProductSums]]):
    """Asks for the products that several solves need next, each under its name."""

    requests: dict[str, ProductRequest]
    workload: Workload

    def part(self, rows: Rows) -> dict[str, ProductSums]:
        # Numba takes a while to load, so the coordinator does without it.
        from hftd.site.systems.products import ProductSystem

        sums = {}
        for name, request in self.requests.items():
            system = ProductSystem(rows, request.problem)
            response = system.operator.respond(
                request, self.workload, system.features, system.row_weight
            )
            shown = rows.shown_features(request.problem)
            if shown is not None:
                response.products[~shown[system.features]] = 0.0
                response.changes[~shown[system.features]] = 0.0
            sums[name] = ProductSums(
                products=system.in_design(response.products),
                value_squares=response.value_squares,
                changes=system.in_design(response.changes),
            )
        return sums

    def fault_in(self, part: dict[str, ProductSums]) -> str | None:
        complete = part.keys() == self.requests.keys()
        if complete and all(part[name].fits(request) for name, request in self.requests.items()):
            return None
        return "its products have the wrong shape or sign"
