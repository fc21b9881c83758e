"""What the classifier says of each text of a batch, without predicting its repeated texts again."""

import numpy as np
import pandas as pd
from torch import Tensor

from .._data.inputs import digests, take
from .._training.result import FittedModel
from .prediction import encode, posterior_of
from .share_summary import Scores, most_records


class Scorer:
    """It remembers the first different texts, as many as a summary holds. A frequent one is among those."""

    def __init__(self, fitted: FittedModel, progress: bool) -> None:
        self._fitted, self._progress, self._seen = fitted, progress, pd.Index([], dtype=np.int64)
        self._kept: list[np.ndarray] = [
            np.empty((0, len(fitted.classes)), np.float32),
            np.empty(0),
            np.empty(0, bool),
        ]

    def __call__(self, chunk: list[str] | Tensor, first_row: int) -> tuple[Scores, np.ndarray]:
        """With the rows that were truncated."""
        own = digests(chunk)
        at = self._seen.get_indexer(own)
        found = [np.zeros((len(own), *kept.shape[1:]), kept.dtype) for kept in self._kept]
        for values, kept in zip(found, self._kept, strict=True):
            values[at >= 0] = kept[at[at >= 0]]
        proba, novelty, truncated = found
        if len(new := np.flatnonzero(at < 0)):
            encoded = encode(self._fitted, take(chunk, new), self._progress, first_row)
            posterior = posterior_of(self._fitted, encoded)
            proba[new], novelty[new], truncated[new[encoded.truncated]] = (
                posterior.mean,
                posterior.novelty,
                True,
            )
        # Vectors are quick to predict, and an error about them names their rows.
        if len(new) and not isinstance(chunk, Tensor) and len(self._seen) < most_records(self._fitted):
            new = new[np.unique(own[new], return_index=True)[1]]
            self._seen = self._seen.append(pd.Index(own[new]))
            self._kept = [
                np.concatenate([kept, values[new]]) for kept, values in zip(self._kept, found, strict=True)
            ]
        return Scores(own, proba, novelty), np.flatnonzero(truncated)
