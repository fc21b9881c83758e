"""Three public benchmarks, downloaded once from pinned sources, and a small bundled corpus.

The environment variable ``CORRBM_DATA`` names the download cache.
"""

from ._arxiv import arxiv
from ._banking77 import banking77
from ._clinc150 import clinc150
from ._dataset import Dataset
from ._demo import demo

__all__ = ["Dataset", "arxiv", "banking77", "clinc150", "demo"]
