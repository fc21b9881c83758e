"""Building a pair and taking it through its guide's stages of training."""

from __future__ import annotations

from .._core.parts import Context
from .._model.pair import ModelGuidePair
from .._model.spec import ModelSpec
from ..guides import ModeStage
from .adam import run_adam
from .history import Record
from .mode import find_mode, new_pair
from .rows import Rows


def train(
    spec: ModelSpec, rows: Rows, context: Context | None = None, for_a_fold: bool = False
) -> tuple[ModelGuidePair, list[Record]]:
    pair, history, finished = new_pair(spec, rows, context), [], False
    # At its automatic ψ a spread starts near its end, and under a penalty so does the head.
    hastily = spec.weight_scale is not None and pair.psi == spec.guide.auto_psi(spec.sigma0)
    for stage in spec.guide.training_stages() if len(rows) else ():
        if isinstance(stage, ModeStage):
            history += find_mode(pair, rows, stage)
            finished = stage.keep_spread and len(list(pair.parameters())) == 1
        elif not finished:
            haste = stage.haste if for_a_fold else stage.haste**0.5
            history += run_adam(pair, rows, stage, haste if hastily else 1)
    if rows.pool is not None and rows.is_a_start:  # the pool shows what is usual, as the rows cannot yet
        features = rows.pool.features_by(rows.feature_map)
        pair.fit_novelty(features, pair.guide.head(features).detach().softmax(1))
    else:
        pair.fit_novelty(rows.mean_features, rows.shares)
    return pair.eval(), history
