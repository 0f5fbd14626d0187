"""Tables of options: declared once, checked with clear messages, and read from flags."""
