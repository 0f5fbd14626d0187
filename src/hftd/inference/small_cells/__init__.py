"""The coordinator's side of the rule that no sum rests on fewer than `min_cell` episodes."""
