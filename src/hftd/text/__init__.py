"""Users' text: decoded on the way in, and kept inert on the way out."""
