"""A fit from its checked inputs on: encode, choose the options, train, and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.label_decisions import f1_threshold
from .._core.similarity import RANK, ancestors, shared_ancestors
from .._data.class_info import ClassInfo
from .._data.inputs import digests, take
from .._data.random_sample import RandomSample
from .._data.raters import Ballots
from .._data.set_targets import SetTargets
from .._data.targets import Targets
from .._features.blocks import Inputs, Layers, kind_of
from .._features.encoder import MULTILINGUAL_ENCODER, Encoder, LoadedEncoder
from .._features.feature_map import mean_of_passes
from .._features.languages import is_foreign, warn_if_foreign
from .._model.pair import ModelGuidePair
from .._model.spec import ModelSpec
from .._utils.checks import is_auto
from .._utils.messages import progress_bar, warn
from .._utils.randomness import seeded
from .calibration import Calibration, FoldFit, fit_disagreement, fit_temperature, fit_width
from .consensus import Consensus
from .folds import Fold
from .optimisation import Record, at_mode, train
from .pool import Pool
from .result import FittedModel, HeldOut, KnownRows
from .rows import Rows
from .search import Chosen, Search

# Dropout passes over each training text. The head sees them all, and so learns under the same noise.
TRAINING_PASSES = 4


class Searched(NamedTuple):
    encoder: LoadedEncoder | None
    rows: Rows
    truncated: np.ndarray
    chosen: Chosen


@dataclass(frozen=True)
class FitPlan:
    """A fit whose inputs have all been checked, and whose slow work has not begun."""

    given: list[str] | Tensor  # every row, copies too
    targets: Targets
    class_info: ClassInfo
    spec: ModelSpec
    folds: list[Fold]
    encoder: Encoder | None
    dropout_draws: int
    calibrate: bool
    seed: int
    progress: bool
    pool: list[str] | Tensor | None = None  # different texts, none of them labelled
    sample: RandomSample | None = None
    sample_folds: Sequence[Fold] = ()
    ballots: Ballots | None = None

    @cached_property
    def inputs(self) -> list[str] | Tensor:
        """The different texts, to which the folds refer."""
        rows = self.targets.first_rows
        return self.given if len(rows) == len(self.given) else take(self.given, rows)

    def fit(self) -> FittedModel:
        """On a frozen encoder."""
        with seeded(self.seed):
            encoder, rows, truncated, chosen = self._with_best_encoder()
            if not self.folds:
                warn(self._why_uncalibrated())
            folds, fits = [*self.folds, *self.sample_folds], []
            with progress_bar(self.progress, "Training", len(folds) + 1) as bar:
                splits = chosen.splits(rows, folds)
                for fold in folds:
                    fits.append(FoldFit.of(chosen.spec, fold, next(splits)))
                    bar.update()
                chosen = chosen if chosen.teacher else replace(chosen, searched=())  # to free the folds' rows
                rows = chosen.prepared(rows)
                pair, history, reduced = train(
                    chosen.spec, rows.having(choosing_head=self._choosing_head(rows, chosen))
                )
            fits, sample_fits, features = (
                fits[: len(self.folds)],
                fits[len(self.folds) :],
                reduced.mean_features,
            )
            calibration = self.calibration(pair, fits, features)
            if fits and self._learns_spread and pair.spec.guide.calibration_rule().width_from_data:
                calibration = replace(calibration, width=fit_width(fits, pair, rows, chosen))
            consensus = None
            if self.ballots is not None:
                consensus, calibration = self._rated(self.ballots, pair, fits, calibration)
            fitted = self.result(pair, fits, calibration, features, encoder, history, truncated)
            head = reduced.choosing_head
            fitted = self.with_sample(
                fitted, sample_fits, None if head is None else calibration.of_head(head).numpy()
            )
            return (
                fitted
                if self.ballots is None or consensus is None
                else fitted.on_consensus(consensus, self.ballots)
            )

    def _rated(
        self, ballots: Ballots, pair: ModelGuidePair, fits: Sequence[FoldFit], calibration: Calibration
    ) -> tuple[Consensus, Calibration]:
        """The head foretells the raters' labels, and a line takes its logits on to the true class's."""
        link, counts = pair.spec.likelihood.link, pair.context.counts + 1.0
        logits = link.inverse(counts / counts.sum()).repeat(len(ballots.first_rows), 1)
        texts = ballots.text_of_row[self.targets.first_rows]
        for fit in fits:
            mean = replace(calibration, temperature=1.0).tempered(fit.logits).mean()
            logits[texts[fit.fold.held_out]] = link.inverse(mean).float() / calibration.temperature
        of_texts = digests(take(self.given, ballots.first_rows))
        consensus, (_, slope, shift) = Consensus.fitted(ballots, self.class_info.classes, logits, of_texts)
        if not self.calibrate:
            return consensus, calibration
        width = None if calibration.width is None else calibration.width * slope.clamp(min=1) ** 2
        return consensus, replace(
            calibration, width=width, lines=torch.stack([slope.expand_as(shift), shift])
        )

    def _with_best_encoder(self) -> Searched:
        """Texts that are foreign to an encoder which nobody named may get the multilingual one."""
        if self.encoder is None:
            return self._searched(None)
        english = self.encoder._load()
        if not self.encoder._is_open:
            warn_if_foreign(english, self.all_texts)
            return self._searched(english)
        if not is_foreign(english, self.all_texts):
            return self._searched(english)
        try:
            multilingual = self.encoder._with(name=MULTILINGUAL_ENCODER)._load()
        except (OSError, ValueError) as error:
            warn(
                f"The texts look foreign to the encoder {english.name!r}, which is used anyway, since the "
                f"multilingual one could not be loaded. {error!s:.300}"
            )
            return self._searched(english)
        best, reason = self._searched(multilingual), "is multilingual"
        if folds := self._blind_folds or self.folds:
            best = min(
                (best, self._searched(english)),
                key=lambda own: Search(own.rows, folds).loss(own.chosen.teacher or own.chosen.spec),
            )
            other = "multilingual" if best.encoder is english else "English"
            reason = f"did better in validation than the {other} one"
        warn(
            f"The texts look foreign to the default encoder. The fit uses "
            f"{(best.encoder or english).name!r}, which {reason}. Name an encoder to skip this choice."
        )
        return best

    def _searched(self, encoder: LoadedEncoder | None) -> Searched:
        rows, truncated = self.encoded(encoder, dropout=self.dropout_draws > 0)
        return Searched(encoder, rows, truncated, self.search(rows))

    @property
    def all_texts(self) -> list[str]:
        return [*self.inputs, *(self.pool or [])]  # type: ignore[list-item]

    def _choosing_head(self, rows: Rows, chosen: Chosen) -> Tensor | None:
        """On the final features, so that choosing needs no second pass over the texts."""
        if self.sample is None:
            return None
        others = np.flatnonzero(~self.sample.texts)
        own = rows.subset(others).having(
            feature_map=rows.feature_map, mean_features=rows.mean_features[others]
        )
        return at_mode(chosen.spec, chosen.prepared(own)).guide.head.weights.data

    def with_sample(
        self, fitted: FittedModel, fits: Sequence[FoldFit], choosing_head: np.ndarray | None = None
    ) -> FittedModel:
        """Its figures then rest on the random rows that these fits held out."""
        if self.sample is None or fitted.known_rows is None:
            return fitted
        held_out = self._out_of_fold(fitted.pair, fits, fitted.calibration, self.sample.texts)
        return replace(
            fitted,
            sample=replace(held_out, unanswered=self.sample.unanswered),
            known_rows=replace(
                fitted.known_rows,
                random=self.sample.texts,
                choosing_head=choosing_head,
                n_unlabelled=self.sample.n_unlabelled,
                pool_sketch=self.sample.pool_sketch,
            ),
        )

    def encoded(self, encoder: LoadedEncoder | None, dropout: bool) -> tuple[Rows, np.ndarray]:
        """The rows as vectors, and which of the given rows were truncated."""
        given, described, passes, truncated = (
            self.inputs,
            self.class_info.descriptions,
            None,
            np.empty(0, int),
        )
        if isinstance(given, Tensor):
            pool = None if self.pool is None else Inputs(torch.as_tensor(self.pool))
            inputs = Inputs(given)
        else:
            assert encoder is not None and not isinstance(self.pool, Tensor)
            described = encoder.encode(described)[0] if isinstance(described, list) else described
            encoder, pool = encoder.reading(self.spec.blocks), None
            if self.pool is not None:
                pool = Inputs.of(encoder.encode(self.pool, self.progress)[0], encoder.dimension, self.pool)
            if pool and not given:
                vectors = pool.vectors[:0]
            elif dropout:
                passes, truncated = encoder.encode_with_dropout(given, TRAINING_PASSES, self.progress)
                vectors = passes.mean(0)
            else:
                vectors, truncated = encoder.encode(given, self.progress)
            inputs = Inputs.of(vectors, encoder.dimension, given)
        for name in self.spec.blocks:
            inputs.table(name, kind_of(name))  # once, for all folds
        known = self.class_info
        assert not isinstance(described, list)
        taxonomy = factor = None
        if known.paths is not None and self.spec.is_low_rank:
            factor = ancestors(known.paths, RANK)
        elif known.paths is not None:
            taxonomy = shared_ancestors(known.paths)
        about_classes = tuple(known.classes.tolist()), described, taxonomy, known.by_name_alone
        rows = Rows(
            inputs, self.targets.labels(), *about_classes, passes, Pool(pool) if pool else None, factor
        )
        return rows, np.flatnonzero(np.isin(self.targets.text_of_row, truncated))

    def search(self, rows: Rows) -> Chosen:
        spec = self.spec
        if Layers.kind in spec.blocks and rows.inputs.layers is None:
            if spec.free_blocks.get(Layers.kind, True):
                raise ValueError("This encoder does not give its inner layers. Leave layers at 'auto'.")
            spec = replace(
                spec, free_blocks={name: own for name, own in spec.free_blocks.items() if name != Layers.kind}
            )
        narrowed = rows.narrowed()
        with progress_bar(self.progress, "Validating") as bar:
            chosen = Search(narrowed, self._blind_folds or self.folds, bar.update).choose(spec)
        if narrowed is not rows:
            return replace(chosen, searched=())
        if not self._blind_folds:
            return chosen
        return replace(chosen, searched=[chosen.split(rows, fold) for fold in self.folds])

    @cached_property
    def _blind_folds(self) -> list[Fold]:
        """The folds less the sample, since a search flatters its own rows; none if most rows are random."""
        if self.sample is None or (random := self.sample.texts).mean() > 0.5:
            return []
        folds = (Fold(*(texts[~random[texts]] for texts in fold)) for fold in self.folds)
        return [fold for fold in folds if len(fold.training) and len(fold.held_out)]

    @property
    def _learns_spread(self) -> bool:
        return self.calibrate and is_auto(self.spec.psi)

    def calibration(self, pair: ModelGuidePair, fits: Sequence[FoldFit], features: Tensor) -> Calibration:
        """All but the width, whose learning curve needs further fits."""
        calibration = fit_temperature(fits, pair) if self.calibrate else Calibration()
        if not (fits and self._learns_spread and pair.spec.likelihood.has_votes) or self.ballots:
            return calibration
        return replace(
            calibration, disagreement=fit_disagreement(fits, pair, self.targets, calibration, features)
        )

    def result(
        self,
        pair: ModelGuidePair,
        fits: Sequence[FoldFit],
        calibration: Calibration,
        features: Tensor,
        encoder: LoadedEncoder | None,
        history: list[Record],
        truncated: np.ndarray,
    ) -> FittedModel:
        out_of_fold = self._out_of_fold(pair, fits, calibration)
        if isinstance(self.targets, SetTargets):
            threshold = f1_threshold(out_of_fold.labels, out_of_fold.proba, out_of_fold.worth)
            out_of_fold = replace(out_of_fold, threshold=threshold)
        return FittedModel(
            classes=self.class_info.classes,
            pair=pair,
            encoder=encoder and encoder.reading(pair.feature_map.blocks),
            calibration=calibration,
            dropout_draws=self.dropout_draws,
            seed=self.seed,
            n_rows=len(self.given),
            n_truncated=len(truncated),
            truncated_rows=truncated,
            history=pd.DataFrame(history).rename_axis("step").reset_index(),
            out_of_fold=out_of_fold,
            known_rows=KnownRows.of(self.targets, features, digests(self.inputs)),
            parents=self.class_info.parents,
        )

    def _out_of_fold(
        self,
        pair: ModelGuidePair,
        fits: Sequence[FoldFit],
        calibration: Calibration,
        among: np.ndarray | None = None,
    ) -> HeldOut:
        if not fits:
            none = np.empty(0, int)
            return HeldOut(
                none, self.targets.observed(none, none), np.empty((0, pair.context.n_classes)), np.empty(0)
            )
        proba = torch.cat([calibration.tempered(fit.logits).mean() for fit in fits])
        novelty = torch.cat(
            [fit.pair.novelty_of(mean_of_passes(fit.features), pair, fit.pull) for fit in fits]
        )
        # A user's folds may overlap.
        texts, first = np.unique(np.concatenate([fit.fold.held_out for fit in fits]), return_index=True)
        if among is not None:
            texts, first = texts[among[texts]], first[among[texts]]
        held_out = HeldOut.of(self.targets, texts, proba.numpy()[first], novelty.numpy()[first], self.seed)
        return replace(held_out, reused=not self._blind_folds or among is None)

    def _why_uncalibrated(self) -> str:
        if not len(self.targets):
            source = "its probabilities rest on the names and descriptions of the classes alone"
            if self.class_info.descriptions is None:
                source = "with no descriptions either, all classes are equally likely"
            return f"No text is labelled yet, so the classifier is uncalibrated: {source}."
        cause = "No class has two rows with different texts"
        if self.targets.too_few_texts:
            cause = f"The rows have only {len(self.targets)} different texts"
        elif self.targets.tally["node"].nunique() < 2:
            cause = "The rows have only one class"
        return (
            f"{cause}, so nothing can be validated: the options keep their starting values and the "
            "probabilities are not calibrated."
        )
