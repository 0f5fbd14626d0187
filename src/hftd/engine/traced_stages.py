"""The stages of an exchange as graphs, and the cheaper forms that sparse features allow."""

from collections.abc import Mapping
from dataclasses import replace

from hftd.compiler import graph
from hftd.compiler.graph import Node
from hftd.compiler.sparse import coefficients, combination, sparse_changes
from hftd.compiler.tracing import Changes
from hftd.engine import layout
from hftd.engine.stage_code import TracedStage
from hftd.errors import InputError
from hftd.methods import stages
from hftd.methods.outline import SAMPLE
from hftd.methods.schedule import PERSONAL

_SAMPLE = {name: graph.given(("sample", name), is_vector) for name, is_vector in SAMPLE.items()}
_FEATURES = (_SAMPLE["features"], _SAMPLE["next_features"])
_PENDING = graph.given(("turn", "pending"), False)
_FACTOR = graph.given(("turn", "factor"), False)
_OWN_THETA, _SEEN_THETA, _THETA = (
    graph.given((row, "theta"), True) for row in ("turn", "seen", "server")
)

Exchange = Mapping[int, TracedStage]


def with_dense_step(exchange: Exchange) -> Exchange:
    """Numbers are multiplied with each other before they meet a vector."""
    step = exchange[layout.STEP]
    changes = tuple(
        (old, graph.as_vector(combination(coefficients(new))) if old.is_vector else new)
        for old, new in step.changes
    )
    return {**exchange, layout.STEP: replace(step, changes=changes)}


def with_sparse_step(exchange: Exchange) -> Exchange | None:
    """Return the stages with a sparse step, or None if it touches every feature."""
    step = exchange[layout.STEP]
    found = sparse_changes(dict(step.changes), _FEATURES, _SAMPLE.values(), _PENDING)
    if found is None:
        return None
    additions = tuple(found.additions.items())
    return {
        **exchange,
        layout.STEP: replace(step, changes=tuple(found.numbers.items()), additions=additions),
        layout.SETTLE: TracedStage(layout.SETTLE, step.rows, tuple(found.settlement.items())),
    }


def for_shared_model(exchange: Exchange, rule: Changes) -> Exchange | None:
    """The stages of a `SparseCohort`, or None if the round is not of the form that it needs.

    The report must add a factor times the agent's change to one vector, and the server's `rule` a
    factor times that vector to θ. Those two stages then only work out the factors.
    """
    vectors = dict(exchange[layout.STEP].rows)["sums"].vectors
    plain_start = dict(exchange[layout.BEGIN].changes) == {_OWN_THETA: _SEEN_THETA}
    more_stages = exchange[layout.SETTLE].changes or exchange[layout.RECEIVE].changes
    stepped = {key for key, _ in exchange[layout.STEP].additions}
    if (
        len(vectors) != 1
        or not plain_start
        or more_stages
        or stepped != {(_OWN_THETA, _FEATURES[0])}
    ):
        return None
    sums, total = (graph.given((row, vectors[0]), True) for row in ("sums", "total"))
    change = graph.apply("subtract", _OWN_THETA, _SEEN_THETA)
    report = _factor_only(dict(exchange[layout.REPORT].changes), sums, change)
    move = _factor_only(rule, _THETA, total)
    if report is None or move is None:
        return None
    rows = dict(exchange[layout.STEP].rows)
    return {
        **exchange,
        layout.REPORT: TracedStage.of(layout.REPORT, rows, report),
        layout.MOVE: TracedStage.of(layout.MOVE, rows, move),
    }


def _factor_only(changes: Changes, vector: Node, along: Node) -> Changes | None:
    """Keep only the factor of `vector += factor * along`, if all other changes are numbers."""
    if vector not in changes:
        return None
    # As an input, `along` is not multiplied out.
    stand_in = graph.given("along", True)
    moved = graph.rebuilt(changes[vector], lambda node: stand_in if node is along else node)
    terms = coefficients(graph.apply("subtract", moved, vector))
    if terms.keys() != {stand_in}:
        return None
    numbers = {old: new for old, new in changes.items() if old is not vector}
    numbers[_FACTOR] = terms[stand_in]
    return None if any(node.is_vector for node in graph.walk(numbers.values())) else numbers


def require_use_of_trace(step: TracedStage, method: str) -> None:
    trace, personal = (graph.given(("agent", name), True) for name in (stages.TRACE, PERSONAL))
    if trace not in graph.walk(new for old, new in step.changes if old not in (trace, personal)):
        raise InputError(
            f"The method '{method}' would ignore 'training.trace'. Step along sample.trace or "
            "sample.direction(…), in place of sample.features."
        )
