"""The prior's class correlation beside the learned one."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from ._class_matrix import class_axis, class_matrices


def correlations(clf: Any) -> Figure:
    """P0 beside the learned P, ordered by taxonomy or else by clustering. P0 alone if the guide has no P.

    Parameters
    ----------
    clf : BeliefClassifier
        A fitted one.

    Returns
    -------
    Figure
    """
    check_is_fitted(clf)
    if getattr(clf, "prior_correlation_", None) is None:
        raise ValueError(f"This {type(clf).__name__} has no class correlation to plot.")
    classes = clf.classes_.tolist()
    # Not .loc, which would take boolean labels for a mask.
    prior = clf.prior_correlation_.reindex(index=classes, columns=classes).to_numpy()
    if clf.correlation_ is None:
        panels = {"Prior P0 (this guide has no P)": prior}
    else:
        learned = clf.correlation_.reindex(index=classes, columns=classes).to_numpy()
        panels = {"Prior P0": prior, "Learned P": learned}
    # The floor keeps rounding noise around an identity matrix from looking like structure.
    limit = max(0.1, *(np.abs(np.triu(matrix, 1)).max() for matrix in panels.values()))
    axis = class_axis(classes, prior, clf.taxonomy)
    return class_matrices(panels, axis, "RdBu_r", (-limit, limit), "correlation")
