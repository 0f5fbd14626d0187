"""The results of the commands on simulated federations."""
