"""Correlated Belief Matching as a scikit-learn estimator."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch

from .._data.annotations import Annotations
from .._data.class_info import ClassInfo, checked_class_info, checked_label_info
from .._data.label_sets import LabelSets, as_label_sets
from .._data.labels import label_list
from .._model.spec import ModelSpec, default_guide
from .._training.finetuning.settings import FineTune
from .._utils.checks import is_auto
from .._utils.matrices import Matrix
from .._utils.randomness import RandomState
from ..guides import Guide
from ..likelihoods import Categorical, Likelihood, MultiLabel
from ..priors import Correlated, Prior
from .base import BlockOption, ColumnsOption, EncoderOption, TextOption
from .summary import describe
from .text_classifier import TextClassifier


class BeliefClassifier(TextClassifier):
    """A text classifier with a posterior over each text's class probabilities.

    Parameters
    ----------
    encoder : str, path, Encoder or None, default="auto"
        A name on the hub, a folder, or None when X holds vectors. ``"auto"`` is
        sentence-transformers/all-MiniLM-L6-v2, or for foreign texts a multilingual one if it does better.
    words : "auto", bool or float, default="auto"
        Features of the whole text's words and word pairs, beside its embedding. ``"auto"`` takes their weight
        from the labels, zero included, True leaves out zero, and a number is the weight itself.
    layers : "auto", bool or float, default="auto"
        Likewise for the encoder's inner layers, which keep more of a text's style and tone.
    text : str or list of str, optional
        If X is a DataFrame, its columns of text, which are joined. With ``columns`` the default is "text".
    columns : list of str, or mapping, optional
        Up to 50 further columns of X to learn from, with categories or numbers. A mapping gives each one's
        weight, as for ``words``.
    taxonomy : mapping or Series, optional
        Each label's parent, or its tuple of ancestors from the root.
    descriptions : mapping or Series, optional
        A few words on each class; by default the label's own words. With ``encoder=None``, a vector.
    classes : collection, optional
        All labels, if some have no rows. Those are known by their descriptions, or their own words.
    prior : priors.Prior, optional
        By default ``priors.Correlated()``.
    guide : guides.Guide, optional
        By default ``guides.Structured()``, or ``guides.Dirichlet()`` for a Dirichlet prior.
    likelihood : likelihoods.Likelihood or "auto", default="auto"
        ``"auto"`` is ``likelihoods.MultiLabel()`` for lists of labels or a table of 0 and 1, ``Ordinal()``
        for an ordered Categorical, or for numbers if validation favours it, ``Votes()`` if some text's rows
        have different labels, and else ``Categorical()``.
    psi : float or "auto", default="auto"
        The weight of the entropy term; ``"auto"`` is the guide's own rule, and then takes the posterior's
        width from the data. With a number, the width stays as the loss leaves it.
    calibrate : bool, default=True
        Fit a temperature to out-of-fold predictions, and the width too if ``psi="auto"``.
    finetune : bool or FineTune, default=False
        Train the encoder too.
    cv : int, splitter or iterable of (train, test) positions, optional
        The folds that choose the options and calibrate. By default there are up to five, stratified, and
        they stop once 1,500 texts have been held out. Fine-tuning uses the first fold alone.
    random_state : int, generator or None, default=0
        Seeds the folds and the training.
    progress : bool, default=True
        Show progress bars on long work.

    Notes
    -----
    Labels are all strings or all integers, of at most 10,000 classes. If vectors come as a table with named
    columns, prediction needs the same names in the same order. Any number of threads may predict at once, and
    fits take turns.

    ``VotingClassifier`` and ``cross_val_predict(method="predict_proba")`` turn labels into their positions in
    ``np.unique(y)``. With those, key a taxonomy or descriptions by the positions, and pass them as labels.

    Examples
    --------
    >>> corpus = datasets.demo()
    >>> rows = corpus.few_shot(2)
    >>> clf = BeliefClassifier(taxonomy=corpus.taxonomy).fit(rows["text"], rows["label"])
    >>> clf.posterior(corpus.test["text"][:2]).to_frame(top=3).shape[0]
    6
    """

    def __init__(
        self,
        *,
        encoder: EncoderOption = "auto",
        words: BlockOption = "auto",
        layers: BlockOption = "auto",
        text: TextOption = None,
        columns: ColumnsOption = None,
        taxonomy: Mapping[Any, Any] | pd.Series | None = None,
        descriptions: Mapping[Any, Any] | pd.Series | None = None,
        classes: Collection[Hashable] | None = None,
        prior: Prior | None = None,
        guide: Guide | None = None,
        likelihood: Likelihood | Literal["auto"] = "auto",
        psi: float | Literal["auto"] = "auto",
        calibrate: bool = True,
        finetune: bool | FineTune = False,
        cv: Any = None,
        random_state: RandomState = 0,
        progress: bool = True,
    ) -> None:
        self.encoder = encoder
        self.words = words
        self.layers = layers
        self.text = text
        self.columns = columns
        self.taxonomy = taxonomy
        self.descriptions = descriptions
        self.classes = classes
        self.prior = prior
        self.guide = guide
        self.likelihood = likelihood
        self.psi = psi
        self.calibrate = calibrate
        self.finetune = finetune
        self.cv = cv
        self.random_state = random_state
        self.progress = progress

    @classmethod
    def published(cls, *, sigma0: float = 30.0, psi: float = 0.001, **options: Any) -> Self:
        """The published loss and nothing added: no words, layers, weight penalty, prior mean or calibration.

        Parameters
        ----------
        sigma0, psi : float
            The prior's scale and the entropy's weight.
        **options
            Passed to the constructor. A ``prior`` among them gives P0, and ``calibrate=True`` adds a
            temperature afterwards.
        """
        plain: dict[str, Any] = dict.fromkeys(
            {"calibrate", "words", "layers"} & {*cls._get_param_names()}, False
        )
        return cls(**plain | options, psi=psi).set_params(
            prior__sigma0=sigma0, prior__weight_scale=None, prior__description_weight=0.0
        )

    def _part(self, name: str) -> Any:
        if name == "prior" and self.prior is None:
            return Correlated()
        if name == "guide" and self.guide is None:
            return default_guide(self._part("prior"))
        return super()._part(name)

    def _spec(self) -> ModelSpec:
        parts = {name: self._part(name) for name in ("prior", "guide")}
        parts["likelihood"] = (
            Categorical() if is_auto(self.likelihood) else self.likelihood
        )  # until y is read
        for name, base in (("prior", Prior), ("guide", Guide), ("likelihood", Likelihood)):
            if not isinstance(part := parts[name], base):
                raise TypeError(
                    f"{name} must be an instance of a subclass of {name}s.{base.__name__}; got {part!r}."
                )
        return ModelSpec(**parts, psi=self.psi)

    def _class_info(self, annotations: Annotations, dimension: int | None, has_pool: bool) -> ClassInfo:
        class_info = checked_class_info(
            annotations, self.classes, self.taxonomy, self.descriptions, dimension, has_pool
        )
        has_rowless = len(class_info.nodes) > len(annotations.names)
        if has_rowless and not getattr(self._part("prior"), "description_weight", 0):
            raise ValueError(
                "Classes with no rows need a prior with a description_weight, such as the default."
            )
        return class_info

    def _label_info(self, y: Any, rows: int, dimension: int | None) -> tuple[ClassInfo, np.ndarray]:
        if self._part("finetune") is not None:
            raise ValueError(
                "Fine-tuning does not take several labels a text. It holds out one fold, which has too few "
                "texts of the rare labels to calibrate them. Fit without it."
            )
        declared = [] if self.classes is None else label_list("classes", self.classes)
        declared += [
            name for own in (self.descriptions, self.taxonomy) for name in getattr(own, "keys", list)()
        ]
        sets = as_label_sets(y, rows, declared) if rows else LabelSets.none()
        class_info = checked_label_info(sets, self.classes, self.taxonomy, self.descriptions, dimension)
        return class_info, sets.on(class_info.classes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = is_auto(self.likelihood) or isinstance(self.likelihood, MultiLabel)
        return tags

    @property
    def prior_(self) -> Prior:
        """The prior, with the values that validation chose in place of ``"auto"``."""
        return self._fitted.pair.spec.prior

    @property
    def chosen_guide_(self) -> Guide:
        """The guide, with the values that validation chose. ``guide_`` is the Pyro program built from it."""
        return self._fitted.pair.spec.guide

    @property
    def likelihood_(self) -> Likelihood:
        """The likelihood, with the values that validation chose. Its module is ``model_.label``."""
        return self._fitted.pair.spec.likelihood

    @property
    def psi_(self) -> float:
        """The ψ that the fit used."""
        return self._fitted.pair.psi

    @property
    def prior_correlation_(self) -> pd.DataFrame:
        """P0, with the labels on both axes."""
        return self._labelled(self._fitted.pair.prior_tril)

    @property
    def correlation_(self) -> pd.DataFrame | None:
        """The posterior's P, or None for a guide without one. With votes, it is learned from them."""
        logits = self._fitted.logit_posterior(torch.ones(1, self._fitted.pair.context.n_features))
        tril = getattr(getattr(logits, "spread", logits), "correlation_tril", None)
        return None if tril is None else self._labelled(tril)

    def _labelled(self, tril: Matrix) -> pd.DataFrame:
        unit_rows = torch.nn.functional.normalize(tril.to_dense().double(), dim=1)
        return pd.DataFrame((unit_rows @ unit_rows.T).numpy(), index=self.classes_, columns=self.classes_)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        shown = {
            "encoder": self.encoder,
            "prior": self._part("prior"),
            "guide": self._part("guide"),
            "psi": self.psi,
        }
        shown |= {
            name: own for name in ("likelihood", "words", "layers") if not is_auto(own := getattr(self, name))
        }
        shown |= {name: own for name in ("text", "columns") if (own := getattr(self, name)) is not None}
        shown |= {"finetune": self.finetune} if self.finetune else {}
        lines = [f"    {name}={describe(value)}," for name, value in shown.items()]
        text = "\n".join([f"{type(self).__name__}(", *lines, ")"])
        if not self.__sklearn_is_fitted__():
            return text
        return (
            f"{text}\nfitted on {self._fitted.n_rows} rows of {len(self.classes_)} classes:\n"
            f"    prior_={describe(self.prior_)}\n"
            f"    chosen_guide_={describe(self.chosen_guide_)}\n"
            f"    psi_={self.psi_:.3g}, temperature_={self.temperature_:.3g}, "
            f"word_weight_={self.word_weight_:g}, layer_weight_={self.layer_weight_:g}"
            + (f", pool_weight_={self.pool_weight_:g}" if self.pool_weight_ else "")
            + ("" if self._fitted.n_rows else "\n    With no labels yet, its probabilities are uncalibrated.")
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        """Plain text in Jupyter too; scikit-learn's diagram would hide the chosen values."""
        return {"text/plain": repr(self)}

    _repr_html_ = None
