"""The search for small networks. Start with `evolution.py`, and then read `halving.py` for its rounds.

The glossary in `docs/architecture.md` has its words.
The stub's names load on first use, as a worker needs none of them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
