"""`fit`: one value model from the logs of many sites."""
