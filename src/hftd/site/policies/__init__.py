"""A site's side of an evaluation: actions, their propensities, and candidates' weights."""
