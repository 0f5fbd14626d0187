"""The query of a wide fit's exchanges: products with A, and local steps."""

from dataclasses import dataclass
from typing import Annotated

from hftd.fitting.off_policy.ratios import Weighting
from hftd.fitting.site import Site
from hftd.fitting.subsets import Subset
from hftd.fitting.wide.workload import Workload
from hftd.protocol.fields import Shape, SomeRows
from hftd.protocol.parts import Part, Scattered
from hftd.protocol.query import Query
from hftd.td.wide_solver import MEASURED, Request, Response
from hftd.types import Floats

Columns = Annotated[Floats, Shape("features", None)]
OwnColumns = Annotated[Scattered, SomeRows("features", None)]


@dataclass(frozen=True)
class SentRequest(Request):
    """A `Request` with the shapes that are checked on its way."""

    models: Columns
    pulls: Columns
    decays: Columns


@dataclass(frozen=True)
class SweepSums(Part):
    """A `Response` as a weighted sum. A site sends the rows of its own features alone."""

    products: OwnColumns
    value_squares: Annotated[Floats, Shape(MEASURED)]
    changes: OwnColumns

    def response(self) -> Response:
        return Response(self.products.to_array(), self.value_squares, self.changes.to_array())

    def fits(self, request: Request) -> bool:
        widths = [own.pieces[0][1].shape[1] for own in (self.products, self.changes)]
        wanted = [request.models.shape[1] - MEASURED, request.pulls.shape[1]]
        return widths == wanted and bool((self.value_squares >= 0).all())


@dataclass(frozen=True)
class Sweep(Query[dict[str, SweepSums]]):
    """One exchange for several solvers, each under its name. Some have `weightings`."""

    requests: dict[str, SentRequest]
    subset: Subset
    workload: Workload
    weightings: dict[str, Weighting]

    def answer(self, site: Site) -> dict[str, SweepSums]:
        size = site.design.size
        sums = {}
        for name, request in self.requests.items():
            system = site.local_system(self.subset, self.weightings.get(name))
            features = system.rows.features
            weight = site.options.row_weight(system.transitions, system.episodes)
            response = system.respond(request, self.workload, features, weight)
            sums[name] = SweepSums(
                products=Scattered.at(size, features, response.products),
                value_squares=response.value_squares,
                changes=Scattered.at(size, features, response.changes),
            )
        return sums

    def fault_in(self, part: dict[str, SweepSums]) -> str | None:
        complete = part.keys() == self.requests.keys()
        if complete and all(part[name].fits(own) for name, own in self.requests.items()):
            return None
        return "its products have the wrong shape or sign"
