"""What the summaries of fits and evaluations call things, and what they say of their basis."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hftd.display.blocks import Block, Points, shown
from hftd.options.fit import FitOptions
from hftd.results.log_result import LogResult, deployment_of, options_of

MOST_SITES = 200


@dataclass(frozen=True)
class Words:
    """What the user calls a return and an episode, or else what the options make of them."""

    outcome: str
    episode: str
    scope: str
    unit: str | None
    origin: str | None

    @classmethod
    def of(cls, result: LogResult) -> "Words":
        options = options_of(result)
        scope = []
        unit = "steps" if options.counts_steps else result.model.time_unit
        origin = None if options.origin is None else str(options.origin).removesuffix(".0")
        if options.horizon:
            scope.append(up_to(options.horizon, unit, origin))
        elif origin:
            scope.append(f"from {origin} on")
        if options.gamma < 1:
            each = f" per {unit.removesuffix('s')}" if unit and not options.counts_steps else ""
            scope.append(f"discounted at gamma = {options.gamma:g}{each}")
        outcome = options.reward_label or _unlabelled_outcome(options, unit)
        outcome += " less costs" * bool(options.policies and options.policies.cost)
        return cls(outcome, options.episode_label or "episode", ", ".join(scope), unit, origin)

    @property
    def measure(self) -> str:
        return f"{self.outcome} per {self.episode}"

    @property
    def aside(self) -> str:
        """The scope between commas, to follow the measure in a sentence."""
        return f", {self.scope}," if self.scope else ""

    @property
    def title(self) -> str:
        title = ", ".join(filter(None, [self.measure, self.scope]))
        return title[0].upper() + title[1:]


def up_to(time: float, unit: str | None, origin: str | None) -> str:
    """Return the words for the stretch from the start, or from an origin, to a time."""
    if origin:
        return f"in the {time:,g} {unit or 'units of time'} from {origin}"
    return f"in the first {time:,g} {unit}" if unit else f"up to time {time:,g}"


def _unlabelled_outcome(options: FitOptions, unit: str | None) -> str:
    if not options.names_reward:
        return f"chance of '{options.causes[0]}'" if options.causes else "number of events"
    rate = options.rate
    time = f"time in {unit}" if unit and not options.counts_steps else "time"
    parts = [f"total '{options.reward}'"] if options.reward else []
    if isinstance(rate, str):
        parts.append(f"accrued '{rate}'")
    elif rate is not None:
        parts.append(time if rate == 1 else f"{time} × {rate:g}")
    return " plus ".join(parts)


def site_count(result: LogResult, shown_sites: int) -> int:
    """Return how many sites took part. A study's result may show only some of them."""
    return deployment_of(result).sites or shown_sites


def compares_sites(result: LogResult) -> bool:
    """Tell whether excesses compare the sites. They do not if the model has an effect for each."""
    options = options_of(result)
    return options.site not in options.feature_columns


def rests_on(result: LogResult, shown_sites: int) -> str:
    """Return the sentence that says how much data there is."""
    episode = Words.of(result).episode
    each = "" if episode == "episode" else f", one per {episode},"
    sites = site_count(result, shown_sites)
    sentence = f"This rests on {result.episodes:,} episodes{each} at {sites:,} site"
    sentence += "." if sites == 1 else "s."
    if censored := result.censored_rows:
        end = "up to the horizon" if options_of(result).horizon else "to their end"
        sentence += f" Of these, {censored:,} were not seen {end}, and count as far as seen."
    return sentence


def basis(result: LogResult, shown_sites: int, further_lines: Iterable[str]) -> str:
    """Return the caption that says what the headline rests on."""
    options = options_of(result)
    count = site_count(result, shown_sites)
    sites = f"{count:,} site" + "s" * (count != 1)
    lines = [
        f"Data: {sites}, {result.episodes:,} episodes, {result.transitions:,} transitions.",
        f"Standard errors: clustered by {options.cluster or 'episode'}.",
    ]
    if features := result.features:
        ridge = f", ridge {result.ridge:,g}" if result.ridge else ""
        chosen = ", chosen on episodes set aside" if options.ridge == "auto" else ""
        chosen = "" if options.policies else chosen
        if options.auto:
            ridge = ""
            chosen = ", with curves, interactions and ridges chosen from the data"
        trace = f"; trace {result.trace:g}" + ", chosen from the data" * options.chooses_trace
        trace = trace if result.trace else ""
        lines.append(f"Model: {features:,} feature{'s' * (features != 1)}{ridge}{chosen}{trace}.")
    return "\n".join([*lines, *further_lines, *_about_study(result, count - shown_sites)])


def _about_study(result: LogResult, hidden_sites: int) -> Iterator[str]:
    study = deployment_of(result)
    if study.seconds_per_round is not None:
        yield f"Seconds per round: {shown(study.seconds_per_round)}."
    if study.bytes_per_round_and_site is not None:
        yield f"Bytes per round and site: {shown(study.bytes_per_round_and_site)}."
    if study.secure:
        yield "Secure: the sites masked their sums, and the coordinator learnt totals alone."
    if study.site:
        yield (
            f"This is the copy of site '{study.site}': the shared model, with its own results "
            "alone."
        )
    elif study.secure and hidden_sites:
        yield (
            "Sites that keep their own results to themselves, and so have no row here: "
            f"{hidden_sites}."
        )


def closing(result: LogResult) -> Iterator[Block]:
    """Yield the notes, and how the data were read."""
    yield from result.notes
    if reading := result.reading:
        yield Points("How the data were read", [*reading.files, *reading.skipped, *reading.columns])
