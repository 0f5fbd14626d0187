"""The figures and the page of a fit."""
