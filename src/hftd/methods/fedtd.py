"""Federated TD by plain averaging. It leans towards the agents that step most."""

from hftd.methods.algorithm import Algorithm, one

FEDTD = Algorithm("fedtd", one)
