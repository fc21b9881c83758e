"""Building a pair and taking it through its guide's stages of training."""

from __future__ import annotations

from .._model.pair import ModelGuidePair
from .._model.spec import ModelSpec
from ..guides import ModeStage
from .adam import run_adam
from .history import Record
from .mode import find_mode
from .rows import Rows


def train(spec: ModelSpec, rows: Rows) -> tuple[ModelGuidePair, list[Record]]:
    pair, history, finished = ModelGuidePair(spec, rows.context, rows.feature_map), [], False
    for stage in spec.guide.training_stages():
        if isinstance(stage, ModeStage):
            history += find_mode(pair, rows, stage)
            finished = stage.keep_spread and len(list(pair.parameters())) == 1
        elif not finished:
            history += run_adam(pair, rows, stage)
    pair.fit_novelty(rows.mean_features, rows.shares)
    return pair.eval(), history
