"""The network types, the golden model, costs and the model file.

The stub's names load on first use, so that `--help` can read the defaults and the errors without NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
