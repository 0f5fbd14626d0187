"""The baselines. They differ from the methods in who learns from what, not in the rules."""

from hftd.methods.algorithm import Algorithm

LSTD = Algorithm("lstd", solves=True)
LOCAL = Algorithm("local", alone=True)
CENTRAL = Algorithm("central", centralised=True)
