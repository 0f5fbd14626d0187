"""What a site changes in its own rows, so that no cell rests on fewer than `min_cell` episodes."""
