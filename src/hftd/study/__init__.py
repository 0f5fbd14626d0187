"""A fit across organisations, on Flower: `keygen` and `init`, then `serve` and `join`."""

import lazy_loader

# A site starts a process for each message, which should import no more than it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
