"""Three public benchmarks, downloaded once from pinned sources, and two small bundled corpora.

The environment variable ``CORRBM_DATA`` names the download cache.
"""

from ._dataset import Dataset
from ._loaders import arxiv, banking77, clinc150, demo, demo_survey

__all__ = ["Dataset", "arxiv", "banking77", "clinc150", "demo", "demo_survey"]
