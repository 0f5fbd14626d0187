"""A fit across organisations, on Flower: `init`, then `serve` and `join`; or `rehearse` alone."""

from hftd.study.enrolment import init
from hftd.study.joining import join
from hftd.study.rehearsal import rehearse
from hftd.study.serving import serve

__all__ = ["init", "join", "rehearse", "serve"]
