"""The table of a comparison, with errors from both the seeds and the sampling of test rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..metrics._bootstrap import least_errors, resampled_weights
from ..metrics._summary import TextScores
from .contestants import Prediction

_OF_LABELS = ["accuracy", "macro_f1", "outside_parent"]
_KEYS = ["classifier", "metric"]


class Results:
    """Each fit's scores, and the same under resamples of the test rows that all fits share."""

    def __init__(self, test_rows: int) -> None:
        self._test_rows, self._scored = test_rows, np.zeros(test_rows, bool)
        self._values: dict[tuple[Any, int], pd.DataFrame] = {}

    def add(self, name: Any, seed: int, scores: TextScores, rows: np.ndarray, prediction: Prediction) -> None:
        observed = pd.concat([scores.summary(), pd.Series({"fit_seconds": prediction.fit_seconds})])
        if not prediction.has_probabilities:
            observed = observed.filter([*_OF_LABELS, "fit_seconds"])
        resampled = [scores.weighted(weights[rows]) for weights in resampled_weights(self._test_rows)]
        table = pd.DataFrame(resampled).reindex(columns=observed.index).fillna(observed).T
        self._values[name, seed] = table.assign(value=observed)
        self._scored[rows] = True

    def per_seed(self, baseline: Any) -> pd.DataFrame:
        values = self._table()
        table = values[["value"]]
        if baseline is not None:
            table = table.assign(difference=_differences(values, baseline)["value"])
        return table.reset_index()

    def over_seeds(self, baseline: Any) -> pd.DataFrame:
        values = self._table()
        table = self._mean_and_error(values)
        if baseline is not None:
            paired = self._mean_and_error(_differences(values, baseline))
            paired.loc[paired.index.isin([baseline], level="classifier"), "se"] = 0.0
            table = table.assign(difference=paired["mean"], difference_se=paired["se"])
        return table.reset_index()

    def _table(self) -> pd.DataFrame:
        fits = pd.concat(self._values.values())
        keys = [(*fit, metric) for fit, table in self._values.items() for metric in table.index]
        return fits.set_axis(pd.MultiIndex.from_tuples(keys, names=["classifier", "seed", "metric"]))

    def _mean_and_error(self, values: pd.DataFrame) -> pd.DataFrame:
        groups = values.groupby(_KEYS, sort=False)
        table = groups["value"].agg(mean="mean", se="sem", seeds="count")
        of_rows = groups.mean().drop(columns="value").std(axis=1)
        of_rows = of_rows.clip(lower=least_errors(table.index.get_level_values("metric"), self._scored.sum()))
        # With one seed, a figure that the test rows do not affect has no known error.
        of_seeds = table["se"].mask(table["se"].isna() & (of_rows > 1e-12), 0.0)
        return table.assign(se=np.hypot(of_seeds, of_rows))


def _differences(values: pd.DataFrame, baseline: Any) -> pd.DataFrame:
    rival = values.xs(baseline, level="classifier").reindex(values.index.droplevel("classifier"))
    return values - rival.to_numpy()
