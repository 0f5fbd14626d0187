"""What a method sends and remembers, found by playing one round on made-up numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from hftd.errors import InputError
from hftd.methods import stages
from hftd.methods.compression import BYTES_PER_NUMBER
from hftd.methods.method import Kind
from hftd.methods.records import Message, Value
from hftd.methods.schedule import PERSONAL, Schedule
from hftd.methods.stages import AgentStages, ServerStages
from hftd.runtime.random_draws import uniform_draws
from hftd.user_code.mistakes import mistakes_explained

# Whether each field of a row is a vector.
Fields = dict[str, bool]

TURN: Fields = {**dict.fromkeys(stages.TURN_NUMBERS, False), "theta": True}
SAMPLE: Fields = {"features": True, "next_features": True}
SAMPLE |= dict.fromkeys(("reward", "discount", "goes on"), False)
_SERVER_NUMBERS = (*stages.SERVER_NUMBERS, stages.SQUARES, stages.HOLD, stages.AVERAGE_FROM)
SERVER: Fields = {**dict.fromkeys(_SERVER_NUMBERS, False), "theta": True, stages.LAG: True}


@dataclass(frozen=True)
class Outline:
    """The fields of a run's rows, and its traffic.

    Attributes:
        messages: Those of the round's exchange, and then those of its probe, if it has one.
        bytes_per_turn: What one agent sends and receives in a round in which it takes part.
    """

    agent: Fields
    server: Fields
    messages: list[Fields]
    bytes_per_turn: int

    def rows(self, probing: bool = False) -> dict[str, Fields]:
        return row_fields(self.agent, self.server, self.messages[probing])


class _Row(dict[str, Value]):
    """Made-up values, which note when they are read."""

    def __init__(self, fields: Fields, features: int) -> None:
        vector = np.linspace(1, 2, features) if any(fields.values()) else None
        super().__init__(
            {name: vector if value else np.float64(1) for name, value in fields.items()}
        )
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Value:
        if name not in self.read:
            self[name] = super().__getitem__(name).copy()
        self.read.add(name)
        return super().__getitem__(name)

    def numbers_read(self, free: Mapping[str, object]) -> int:
        return sum(np.size(self[name]) for name in self.read - free.keys())


def outline_of(schedule: Schedule, features: int) -> Outline:
    """A mistake in the method's functions shows here, before anything is compiled."""
    method = schedule.method
    server = SERVER | _declared("server", method.server_state, SERVER)
    agent = _declared("agent", method.agent_state, {**TURN, "random": True})
    agent |= _kept_by_stages(schedule)
    messages = []
    traffic = 0
    for probing in (False, True)[: 1 + method.probes]:
        exchange = AgentStages(schedule, partial(uniform_draws, length=features), probing)
        with mistakes_explained(method.name, "fails"), np.errstate(all="ignore"):
            message = _first_message(exchange, row_fields(agent, server, {}), features)
            fields = {name: bool(np.ndim(value)) for name, value in message.items()}
            if schedule.compression and schedule.compression.feedback:
                agent |= {stages.unsent(name, probing): True for name in fields if fields[name]}
            traffic += _bytes_up(message, schedule, features)
            traffic += _bytes_down(exchange, row_fields(agent, server, fields), features)
        messages.append(fields)
    return Outline(agent, server, messages, traffic if method.exchanges_in_rounds else 0)


def turn_numbers_read(
    exchange: AgentStages, outline: Outline, features: int
) -> tuple[set[str], set[str]]:
    """What the method's functions read of an agent's turn: until its last step, and after it."""
    rows = {row: _Row(names, features) for row, names in outline.rows().items()}
    found = []
    for own_stages in ((exchange.begin, exchange.step), (exchange.message, exchange.receive)):
        with np.errstate(all="ignore"):
            for stage in own_stages:
                stage(rows)
        found.append(rows["turn"].read & set(stages.TURN_NUMBERS))
        rows["turn"].read.clear()
    return found[0], found[1]


def row_fields(agent: Fields, server: Fields, message: Fields) -> dict[str, Fields]:
    sums = {stages.TOTAL_WEIGHT: False, **message}
    return {
        "turn": TURN,
        "agent": agent,
        "server": server,
        "seen": server,
        "sums": sums,
        "total": sums,
        "sent": message,
        "sample": SAMPLE,
    }


def _declared(title: str, state: Mapping[str, Kind], taken: Fields) -> Fields:
    if clashes := state.keys() & taken.keys():
        raise InputError(f"{title}.{min(clashes)} exists already. Give that state another name.")
    return {name: kind != "number" for name, kind in state.items()}


def _kept_by_stages(schedule: Schedule) -> Fields:
    vectors = [stages.TRACE] * (schedule.trace > 0)
    vectors += [PERSONAL] * (schedule.personal_pull is not None)
    vectors += [stages.COUNTED, stages.LAG] * bool(schedule.own_model and schedule.average)
    return {stages.SEED: False, **dict.fromkeys(vectors, True)}


def _first_message(exchange: AgentStages, fields: dict[str, Fields], features: int) -> Message:
    message = exchange.message({row: _Row(names, features) for row, names in fields.items()})
    if not isinstance(message, Mapping):
        raise TypeError(
            "message must return a dict, such as {'change': agent.theta - server.theta}"
        )
    for name, value in message.items():
        if not (isinstance(name, str) and name.isidentifier()) or name == stages.TOTAL_WEIGHT:
            raise ValueError(f"a message cannot have a field called {name!r}")
        if np.shape(value) not in ((), (features,)) or np.asarray(value).dtype.kind not in "biuf":
            raise ValueError(f"the message's '{name}' must be one number, or one per feature")
    return message


def _bytes_up(message: Message, schedule: Schedule, features: int) -> int:
    """A plain Python number is a constant, which the server knows already."""
    compression = schedule.compression
    per_vector = compression.bytes_sent(features) if compression else BYTES_PER_NUMBER * features
    varying = [value for value in message.values() if type(value) not in (int, float)]
    return sum(per_vector if np.ndim(value) else BYTES_PER_NUMBER for value in varying)


def _bytes_down(exchange: AgentStages, fields: dict[str, Fields], features: int) -> int:
    """What an agent reads of the server's, before its steps and after the server's move."""
    schedule = exchange.schedule
    rows = {row: _Row(names, features) for row, names in fields.items()}
    for stage in (exchange.begin, exchange.step, exchange.report):
        stage(rows)
    if not exchange.probing:
        ServerStages(schedule).open(rows)
        ServerStages(schedule).move(rows)
    for row in ("server", "total"):
        rows[row].read.clear()
    exchange.receive(rows)
    known = dict.fromkeys((*_SERVER_NUMBERS, stages.TOTAL_WEIGHT))
    reply = rows["server"].numbers_read(known) + rows["total"].numbers_read(known)
    if exchange.probing:
        return BYTES_PER_NUMBER * reply
    if schedule.always_current:
        # One vector of the reply stands in for the next θ, which agents can then work out.
        reply = max(0, reply - features)
    return BYTES_PER_NUMBER * (rows["seen"].numbers_read(known) + reply)
