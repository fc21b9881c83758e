"""What the three classifiers share of scikit-learn's protocol: their options, and fit."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from torch import Tensor

from .._data.annotations import Annotations, as_annotations
from .._data.class_info import ClassInfo, checked_class_info
from .._data.column_checks import warn_of_giveaways, warn_of_rare_values
from .._data.inputs import (
    as_pool,
    as_texts,
    as_vectors,
    as_weights,
    digests,
    feature_names,
    is_empty,
    pool_beside,
    take,
)
from .._data.label_sets import are_label_sets
from .._data.near_copies import near_copies
from .._data.order import may_be_ratings, on_scale, order_of
from .._data.random_sample import find_sample
from .._data.raters import Ballots
from .._data.schema import Schema
from .._data.set_targets import SetTargets
from .._data.targets import Targets, first_occurrences, gathered
from .._data.taxonomy import parent_labels
from .._export.folder import write_export
from .._features.blocks import BLOCKS, Column, Embedding, Layers, Words
from .._features.encoder import Encoder
from .._model.spec import ModelSpec
from .._posterior.prediction import with_unrated_texts
from .._saving.folder import write_model
from .._training.finetuning.settings import FineTune
from .._training.folds import make_folds, sample_folds
from .._training.plan import FitPlan
from .._utils.checks import is_auto, require_few_classes
from .._utils.messages import listing, warn_of_truncation
from .._utils.randomness import RandomState, as_seed
from ..likelihoods import Categorical, Likelihood, MultiLabel, Ordinal, Votes
from .attributes import FittedAttributes
from .summary import fit_facts

EncoderOption = str | os.PathLike[str] | Encoder | None
BlockOption = bool | float | Literal["auto"]
TextOption = str | Sequence[str] | None
ColumnsOption = str | Sequence[str] | Mapping[str, BlockOption] | None


class Estimator(FittedAttributes, ClassifierMixin, BaseEstimator):
    """Subclasses give the constructor and ``_spec``."""

    encoder: EncoderOption
    calibrate: bool
    finetune: bool | FineTune
    cv: Any
    words: BlockOption
    random_state: RandomState
    progress: bool

    def _spec(self) -> ModelSpec:
        raise NotImplementedError

    def _class_info(self, annotations: Annotations, dimension: int | None, has_pool: bool) -> ClassInfo:
        return replace(checked_class_info(annotations, None, None, None, dimension), descriptions=None)

    def _label_info(self, y: Any, rows: int, dimension: int | None) -> tuple[ClassInfo, np.ndarray]:
        """For several labels a text. The table is ``[row, class]``."""
        raise ValueError(
            f"{type(self).__name__} takes a softmax, which needs classes that exclude each other, but these "
            "texts have several labels or none. Use BeliefClassifier."
        )

    def _schema(self) -> Schema:
        return Schema.of(getattr(self, "text", None), getattr(self, "columns", None))

    def _block_options(self, schema: Schema) -> dict[str, Any]:
        """A subclass may lack an option, which is then at its default."""
        options = {
            kind: getattr(self, kind, "auto") for kind in BLOCKS if BLOCKS[kind] not in (Embedding, Column)
        }
        weights = given if isinstance(given := getattr(self, "columns", None), Mapping) else {}
        return options | {
            Column.name(at): weights.get(name, "auto") for at, name in enumerate(schema.columns)
        }

    def _obstacles(self) -> dict[str, str]:
        """Why this classifier cannot read some blocks."""
        if self.encoder is None:
            return dict.fromkeys([Words.kind, Layers.kind], "needs texts, but encoder is None")
        if self._part("finetune") is not None:
            return {Layers.kind: "does not go with fine-tuning, which moves the layers under their weights"}
        return {}

    def _part(self, name: str) -> Any:
        """The object that an option stands for, such as an Encoder for a name; None if there is none."""
        value = getattr(self, name)
        if name == "encoder" and isinstance(value, str | os.PathLike):
            return Encoder(value)
        if name == "finetune" and isinstance(value, bool | np.bool_):
            return FineTune() if value else None
        return value

    def set_params(self, **params: Any) -> Self:
        """Set options. ``prior__sigma0=…`` changes a copy of the prior, and so no other classifier."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        nested = {key: value for key, value in params.items() if "__" in key}
        for name in self._get_param_names():
            if any(key.startswith(f"{name}__") for key in nested):
                if not isinstance(part := self._part(name), BaseEstimator):
                    raise ValueError(f"{name}={getattr(self, name)!r} has no options of its own.")
                setattr(self, name, clone(part))
        return super().set_params(**nested)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        unlabelled: Any = None,
        *,
        groups: Any = None,
        raters: Any = None,
        trusted: Any = None,
    ) -> Self:
        """Choose the options left at ``"auto"``, train, and calibrate on held-out rows.

        A fit that fails leaves an earlier one intact. If X and y are named Series, the commands look for
        columns of those names.

        Parameters
        ----------
        X : array-like of shape (n_rows,) or (n_rows, dimension)
            Texts, a DataFrame with the options ``text`` or ``columns``, or vectors with ``encoder=None``.
        y : array-like of shape (n_rows,), or DataFrame of shape (n_rows, n_classes)
            Labels, all strings or all whole numbers. An inner node of the taxonomy means "one of its
            classes". A DataFrame holds counts of votes, or shares as soft labels, with a column a class.
            The labels of rows with the same text are gathered as that text's votes. For several labels
            a text, give a list or set for each, or a table of 0 and 1 in which NaN means "not asked".
        sample_weight : array-like of shape (n_rows,), optional
            A weight of 2 counts a row twice, and 0 leaves it out. Only the weights' ratios matter.
        unlabelled : array-like of shape (n_texts,) or (n_texts, dimension), optional
            Texts without labels, which are used if validation shows a gain. Copies and the labelled texts
            are left out, and of the rest at most 20,000 are read. With these and ``classes``, X and y may
            be empty.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as an author, are held out together. A ``cv`` splitter is given them.
        raters : array-like of shape (n_rows,), optional
            Who gave each row's label, which may then be blank. A language model is one more rater. The fit
            learns how each errs, and its probabilities are then those of the true class.
        trusted : rater or list of raters, optional
            Those whose labels are the truth. Calibration, sets and stated figures rest on these alone.

        Returns
        -------
        self

        Examples
        --------
        >>> rows = datasets.demo().few_shot(2)
        >>> clf = BeliefClassifier().fit(rows["text"], rows["label"])
        >>> len(clf.classes_)
        10
        """
        plan = self._plan(X, y, sample_weight, groups, unlabelled, raters, trusted)
        if (finetune := self._part("finetune")) is None:
            fitted = plan.fit()
        else:
            from .._training.finetuning.run import fit_fine_tuned  # Accelerate is slow to import

            fitted = fit_fine_tuned(plan, finetune)
        fitted = with_unrated_texts(fitted, plan.given)
        names = None if plan.encoder else feature_names(X if len(plan.given) else unlabelled)
        columns = {
            role: given.name
            for role, given in (("text", X), ("label", y))
            if isinstance(given, pd.Series) and isinstance(given.name, str)
        }
        taxonomy = getattr(self, "taxonomy", None)
        self._fitted_state = replace(
            fitted, feature_names=names, columns=columns, schema=self._schema(), taxonomy=taxonomy
        )
        self._report_truncation(fitted.truncated_rows, len(plan.given))
        return self

    def _plan(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        unlabelled: Any = None,
        raters: Any = None,
        trusted: Any = None,
    ) -> FitPlan:
        """All the checks of a fit, and none of its slow work."""
        encoder, finetune, spec = self._part("encoder"), self._part("finetune"), self._spec()
        if not isinstance(encoder, Encoder | None):
            raise TypeError(f"encoder must be a name, a folder, an Encoder or None; got {encoder!r:.80}.")
        if not isinstance(finetune, FineTune | None):
            raise TypeError(f"finetune must be True, False or a FineTune; got {finetune!r}.")
        if finetune is not None:
            finetune._check(self.random_state)
            if encoder is None:
                raise ValueError("finetune needs texts and an encoder, but encoder is None.")
        spec.check()
        schema = self._schema()
        if encoder is None and schema.text:
            raise ValueError(
                "text and columns need an encoder. With vectors, add a column as more dimensions."
            )
        spec = spec.with_blocks(self._block_options(schema), self._obstacles())
        pool = as_pool(unlabelled, X, None if encoder is None else schema)
        if pool is not None:
            spec.likelihood.require("unlabelled")
        if pool is not None and is_empty(X) and is_empty(y):
            inputs = pool[:0]
            spec = spec.with_only([])  # only labels can teach a further block
        else:
            inputs = as_vectors(X) if encoder is None else as_texts(schema.texts_of(X))
        dimension, seed = inputs.shape[1] if isinstance(inputs, Tensor) else None, as_seed(self.random_state)
        is_open, copies = is_auto(getattr(self, "likelihood", "auto")), first_occurrences(inputs)
        ballots = None
        if raters is not None or trusted is not None:
            if finetune is not None or isinstance(spec.likelihood, MultiLabel):
                raise ValueError(
                    "raters need one class a text, and a prediction for every text by a model that has not "
                    "trained on it. So they do not go with several labels a text, or with fine-tuning."
                )
            ballots = Ballots.of(y, raters, trusted, sample_weight, copies)
        if isinstance(spec.likelihood, MultiLabel) or (is_open and are_label_sets(y)):
            (spec := replace(spec, likelihood=MultiLabel()) if is_open else spec).check()
            class_info, table = self._label_info(y, len(inputs), dimension)
            weights = as_weights(sample_weight, len(inputs)) if len(inputs) else np.empty(0)
            targets: Targets = (of_sets := SetTargets.of(table, weights, copies))
            of_sets.warn_of_constant_labels(class_info.classes)
            if is_open:
                of_sets.warn_if_nearly_exclusive()
        else:
            spec = replace(spec, likelihood=Ordinal()) if is_open and order_of(y) is not None else spec
            annotations = self._annotations(y, len(inputs), sample_weight, ballots, spec.likelihood)
            class_info = self._class_info(annotations, dimension, has_pool=pool is not None)
            if ballots is not None and class_info.parents:
                raise ValueError(
                    f"A rater's label must be a class, and not a parent: {listing(class_info.parents)}."
                )
            targets = gathered(annotations, copies, class_info)
            if is_open and not spec.likelihood.is_ordered:
                likelihood = Votes() if len(targets.tally) > len(targets) else Categorical()
                spec = replace(spec, likelihood=likelihood, may_be_ordered=may_be_ratings(class_info.classes))
        spec = self._for_classes(spec, class_info, pool is not None, ballots is not None)
        spec.prior.check_classes(class_info.classes.tolist(), class_info.sources)
        texts = take(inputs, targets.first_rows)
        warn_of_rare_values(schema.columns, texts)
        warn_of_giveaways(schema.columns, texts, targets.strata[targets.first_rows])
        pool, of_pool = pool_beside(pool, texts, seed)
        # Trusted labels have a random sample of their own, among the rated texts.
        sample = None if ballots and ballots.by_trusted.any() else find_sample(digests(texts), of_pool)
        alike = near_copies(texts, targets.strata[targets.first_rows])
        parts = finetune and finetune._parts(len(inputs))
        folds = make_folds(self.cv, targets, groups, seed, parts, alike, every_text=ballots is not None)
        if finetune is not None and not folds:
            raise ValueError(
                "Fine-tuning needs rows to hold out, but no class has two rows with different texts, or "
                "there are too few different texts."
            )
        return FitPlan(
            given=inputs,
            targets=targets,
            class_info=class_info,
            spec=spec,
            folds=folds,
            encoder=encoder,
            dropout_draws=0,
            calibrate=self.calibrate,
            seed=seed,
            progress=self.progress,
            pool=pool,
            sample=sample,
            ballots=ballots,
            sample_folds=sample_folds(sample.texts, seed) if sample and folds else [],
        )

    def _for_classes(self, spec: ModelSpec, known: ClassInfo, has_pool: bool, has_raters: bool) -> ModelSpec:
        """With very many classes, only a head on the frozen embedding fits in memory."""
        count, is_tuned = len(known.classes), self._part("finetune") is not None
        used = {"unlabelled texts": has_pool, "raters": has_raters, "fine-tuning": is_tuned}
        for what in filter(used.get, used):
            require_few_classes(count, what)
        return spec if is_tuned else spec.for_classes(count, known.paths is not None)

    def _annotations(
        self, y: Any, rows: int, sample_weight: Any, ballots: Ballots | None, likelihood: Likelihood
    ) -> Annotations:
        """For one class a text."""
        if ballots is not None:
            annotations = ballots.annotations()
        else:
            annotations = as_annotations(y, rows, sample_weight) if rows else Annotations.none()
        annotations.warn_of_minus_one()
        declared = getattr(self, "classes", None)
        if likelihood.is_ordered:
            order = order_of(y) if (own := getattr(likelihood, "order", None)) is None else own
            parents = parent_labels(annotations.names.tolist(), getattr(self, "taxonomy", None), None)
            annotations = on_scale(annotations, order, declared, set(parents))
            declared = annotations.scale
        if ballots is not None:
            ballots.require_classes(declared)
        return annotations

    def save(self, path: str | os.PathLike[str], with_encoder: bool = False, with_rows: bool = False) -> None:
        """Write the model to a folder, atomically.

        Parameters
        ----------
        path : path
            A folder that is new, empty or an earlier model.
        with_encoder : bool, default=False
            Copy the encoder into the folder, which then loads offline. A fine-tuned encoder is always
            copied, and so is one that came from a model's folder.
        with_rows : bool, default=False
            Keep each training text's features and hash, which the loaded model needs for ``label_next`` and
            for the nearest rows of ``explain``. With those, someone can confirm that a text was among yours.
        """
        write_model(path, self, self._fitted if with_rows else self._fitted.without_rows(), with_encoder)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the model as ONNX graphs, with a ``predictor.py`` that needs no PyTorch.

        The predictor needs only onnxruntime, tokenizers and NumPy. It gives probabilities, conformal sets,
        novelty and thresholds, but no intervals. The encoder is in float32, or in int8 if this one is.

        Parameters
        ----------
        folder : path
            A folder that is new, empty or an earlier export.

        Raises
        ------
        ValueError
            For MC dropout, a guide whose probabilities come from random draws, or an encoder that cannot be
            converted. The message names the cause, and nothing is written.
        """
        write_export(folder, self._fitted)

    def summary(self) -> pd.Series:
        """What was fitted, in words: the encoder, the rows, and what validation chose.

        Returns
        -------
        Series of str
            It is for people to read, so its lines may change between releases.
        """
        return pd.Series({"Classifier": type(self).__name__, **fit_facts(self._fitted)})

    def _report_truncation(self, truncated: np.ndarray, texts: int) -> None:
        if encoder := self._fitted.encoder:
            warn_of_truncation(truncated, texts, encoder.token_limit)
