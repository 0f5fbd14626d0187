"""A site's rows, and the queries that sum over them. Nothing here knows of a coordinator."""
