"""Text classification that says how sure it is: Correlated Belief Matching in Pyro."""

import lazy_loader

from ._version import __version__ as __version__

# The names in __init__.pyi are imported on first use, so that `corrbm --help` need not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
