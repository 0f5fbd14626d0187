"""A site's side of training in rounds of local TD steps."""
