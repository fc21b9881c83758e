"""Answers as high in the taxonomy as they must be in order to be sure."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from .._data.labels import Taxonomy, ancestor_paths
from .._data.taxonomy import Path, nodes_above


def lineages(classes: np.ndarray, taxonomy: Taxonomy) -> list[Path]:
    """Each class's path from the root, ending in itself."""
    names = classes.tolist()
    return [(*path, name) for path, name in zip(ancestor_paths(taxonomy, names), names, strict=True)]


def deepest_nodes(proba: np.ndarray, classes: np.ndarray, taxonomy: Taxonomy, level: float) -> pd.DataFrame:
    """Of several nodes that are equally deep, which a level under ½ allows, the likeliest is taken."""
    paths = lineages(classes, taxonomy)
    nodes = {(): list(range(len(paths)))} | nodes_above(paths)
    cells = [(position, column) for column, under in enumerate(nodes.values()) for position in under]
    of_nodes = (proba @ csr_array((np.ones(len(cells)), tuple(np.transpose(cells))))).clip(max=1)
    of_nodes[:, 0] = 1
    depths = np.array([len(node) for node in nodes])
    best = np.where(of_nodes >= level, 2 * depths + of_nodes, -1).argmax(1)
    labels = pd.Series([node[-1] if node else None for node in nodes], dtype=object)
    leaves = set(paths)
    is_class = np.array([node in leaves and len(under) == 1 for node, under in nodes.items()])
    return pd.DataFrame(
        {
            "label": labels[best].reset_index(drop=True),
            "probability": of_nodes[np.arange(len(best)), best],
            "depth": depths[best],
            "is_class": is_class[best],
        }
    )
