"""Tables and sentences, and how a terminal, a notebook or a page shows them."""
