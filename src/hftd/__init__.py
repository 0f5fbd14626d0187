"""Federated policy evaluation: one value model from many sites, without sharing a transition.

The public interface is what `__init__.pyi` lists, and `hftd.study`. Everything else may change.
Each name is loaded at its first use, so that `import hftd` and `hftd --help` are instant.
"""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("study", "__version__")]
