"""A column's amounts are in one currency in every cell, file and site, or they are refused."""

from collections.abc import Mapping

from hftd.errors import InputError


def one_currency(column: str, by_place: Mapping[str, str]) -> str:
    """Return the currency that a column has in all these places, or refuse to add up several."""
    places = {currency: place for place, currency in by_place.items()}
    (one, here), *others = places.items()
    if others:
        other, there = others[0]
        raise InputError(
            f"'{column}' is in {one} {here}, but in {other} {there}. Convert it to one currency."
        )
    return one


def agreed_currencies(places: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Return each column's one currency. `places` has the currencies of each, by column."""
    found: dict[str, dict[str, str]] = {}
    for place, of_place in places.items():
        for column, currency in of_place.items():
            found.setdefault(column, {})[place] = currency
    return {column: one_currency(column, by_place) for column, by_place in found.items()}
