"""All that touches Flower: its programs, its apps and its messages."""
