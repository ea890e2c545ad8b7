"""Each command as a Python function.

`options` declares what a command takes, `results` what it gives, and `api` joins both to the function that does the
work. The stub's names load on first use, so that `--help` can read the options without loading the rest.
"""

import lazy_loader

from ..core.system.tuning import limit_spinning

limit_spinning()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
