"""Amounts as accountants write them: `$1,200`, `(45.10)`, `45,10-`, and `$ -` for nothing."""

import polars as pl

_CODES = (
    "usd|eur|gbp|jpy|cny|inr|krw|chf|cad|aud|nzd|hkd|sgd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|"
    r"kr\.?|zł|kč"
)
_CURRENCY = rf"(?:us|ca?|au?|nz|hk|s|r|mx)?\p{{Sc}}|{_CODES}"
_SIGNS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "kr.": "kr"}
_DIGITS = r"[.,]?\d(?:[\d.,'’\s]*\d)?"
_BEFORE = rf"^([(+-]?)\s*({_CURRENCY})\s*([(+-]?\s*{_DIGITS}\s*[)-]?)$"
_AFTER = rf"^([(+-]?\s*{_DIGITS}\s*[)-]?)\s*({_CURRENCY})\s*([)-]?)$"
_NEGATIVE = rf"^(?:\(\s*({_DIGITS})\s*\)|({_DIGITS})\s*-|-\s+({_DIGITS}))$"
_NOTHING = rf"^(?:(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY}))$"
_ANY = "|".join([_BEFORE, _AFTER, _NEGATIVE, _NOTHING])


def are_accounts(text: pl.Series) -> pl.Series:
    """Tell whether each cell, in lower case, is written in one of these ways."""
    return text.str.contains(_ANY)


def as_plain_numbers(text: pl.Series) -> pl.Series:
    """Return cells in lower case without their currency, and with any minus first."""
    if not are_accounts(text).any():
        return text
    text = text.str.replace(_BEFORE, "${1}${3}").str.replace(_AFTER, "${1}${3}").str.strip_chars()
    return text.str.replace(_NEGATIVE, "-${1}${2}${3}").str.replace(_NOTHING, "0")


def currencies(text: pl.Series) -> pl.Series:
    """Return each cell's currency in its usual spelling, or null. The cells are in lower case."""
    written = text.str.extract(_BEFORE, 2).fill_null(text.str.extract(_AFTER, 2))
    return written.replace(_SIGNS).str.to_uppercase()
