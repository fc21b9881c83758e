"""Rebuilding a classifier from a saved folder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

from .._features.encoder import Encoder, Precision, RuntimeName
from .._features.runtimes import is_installed
from .._migration import migrate
from .._model.spec import ModelSpec
from .._saving.folder import EncoderRecord, read_model
from .._saving.restoring import UsersOwn, from_json, recorded_encoder, reporting_damage, without_encoder
from .._training.finetuning.settings import FineTune
from .._training.result import FittedModel
from .._utils.messages import warn
from ..guides import Guide
from ..guides._weights import Point
from ..likelihoods import Likelihood
from ..priors import Prior
from .baselines import DropoutClassifier, SoftmaxClassifier
from .belief import BeliefClassifier
from .text_classifier import TextClassifier

_CLASSIFIERS = {cls.__name__: cls for cls in (BeliefClassifier, DropoutClassifier, SoftmaxClassifier)}


def load(
    path: str | os.PathLike[str],
    *,
    prior: Prior | None = None,
    guide: Guide | None = None,
    likelihood: Likelihood | None = None,
    classifier: Any = None,
    encoder: str | os.PathLike[str] | None = None,
    device: str | None = None,
    precision: Precision | None = None,
    cache: str | os.PathLike[str] | None = None,
    runtime: RuntimeName | None = None,
) -> Any:
    """The classifier that ``save`` wrote. Nothing is unpickled, and no name in the files is imported.

    Parameters
    ----------
    path : path
        The model's folder.
    prior, guide, likelihood : optional
        An instance of your own class, if the model was fitted with one.
    classifier : optional
        An instance of your own subclass, if the model was saved from one. Without it, the model loads as
        the class that yours is derived from.
    encoder : path, optional
        Where the encoder's folder is now, if it has moved.
    device, precision, cache, runtime : optional
        As for :class:`Encoder`. ``precision`` and ``runtime`` default to the fit's options.
        A model in format 4 or earlier stays on PyTorch unless you pass ``runtime="auto"``.

    Returns
    -------
    BeliefClassifier, SoftmaxClassifier or DropoutClassifier

    Examples
    --------
    >>> clf.save("model")
    >>> len(load("model").classes_)
    10
    """
    folder = Path(path).expanduser()
    manifest, tensors = read_model(folder)
    with reporting_damage(folder):
        migrate(manifest, tensors)
        options, spec = (
            {name: from_json(value) for name, value in manifest[part].items()}
            for part in ("options", "recipe")
        )
        for name, given in (("prior", prior), ("guide", guide), ("likelihood", likelihood)):
            spec[name] = _own_part(name, spec[name], given)
            if isinstance(options.get(name), UsersOwn):
                options[name] = _own_part(name, options[name], given)
        for name, base in (("encoder", Encoder), ("finetune", FineTune)):
            if isinstance(options.get(name), UsersOwn):
                options[name] = _as_base(base, *options[name])
        fitted = without_encoder(manifest, tensors, ModelSpec(**spec))
        record = None if manifest["encoder"] is None else EncoderRecord(**manifest["encoder"])
        loaded = _classifier(manifest["classifier"], options, fitted, record, classifier)

    if record is not None:
        if precision == "int8" or not is_installed(getattr(loaded.encoder, "runtime", "auto")):
            runtime = runtime or "auto"  # the fit's runtime may have no int8, or be absent here
        runtime = runtime or record.runtime
        given_now = dict(name=encoder, device=device, precision=precision, cache=cache, runtime=runtime)
        changes: dict[str, Any] = {option: value for option, value in given_now.items() if value is not None}
        if record.name and record.folder:
            changes |= {"name": str(folder.resolve() / record.folder), "revision": None}
        if loaded.encoder is not None and "encoder" in loaded.get_params(deep=False):
            # So that a refit finds and runs the encoder in the same way.
            loaded.set_params(**{f"encoder__{option}": value for option, value in changes.items()})
        running: dict[str, Any] = {
            option: given_now[option] or getattr(loaded.encoder, option, "auto")
            for option in ("precision", "runtime")
        }
        settings = Encoder(device=device, cache=cache, **running)
        settings = settings._for_dropout() if fitted.dropout_draws else settings
        found = recorded_encoder(folder, record, encoder, settings)
        fitted = replace(fitted, encoder=found.reading(fitted.pair.feature_map.blocks))
    loaded._fitted_state = replace(fitted, taxonomy=getattr(loaded, "taxonomy", None))
    return loaded


def _classifier(
    name: str, options: dict[str, Any], fitted: FittedModel, record: EncoderRecord | None, given: Any
) -> TextClassifier:
    if given is not None:
        if type(given).__name__ != name:
            raise ValueError(f"The model was saved from a {name}, which classifier= cannot replace.")
        vars(loaded := clone(given)).update(options)
        return loaded
    if name in _CLASSIFIERS or not name.isidentifier():
        return _CLASSIFIERS[name](**options)
    base: type[TextClassifier] = BeliefClassifier
    if type(fitted.pair.spec.guide) is Point:
        base = DropoutClassifier if fitted.dropout_draws else SoftmaxClassifier
    # A subclass's constructor may have fixed the encoder instead of taking it as an option.
    fixed = record and Encoder(
        record.name or "auto",
        prompt=record.prompt,
        max_length=record.max_length,
        long_texts=record.long_texts,
    )
    return _as_base(
        base, name, {"encoder": fixed} | options, f" To keep it, pass classifier={name}() to load."
    )


def _as_base(base: Any, name: str, options: dict[str, Any], advice: str = "") -> Any:
    warn(
        f"The model's {name} is loaded as a plain {base.__name__}, without the code of that subclass.{advice}"
    )
    return base(**{key: value for key, value in options.items() if key in base._get_param_names()})


def _own_part(name: str, saved: Any, given: Any) -> Any:
    if not isinstance(saved, UsersOwn):
        if given is not None and type(given) is not type(saved):
            raise ValueError(f"The model's {name} is {type(saved).__name__}, which {name}= cannot replace.")
        return saved
    if type(given).__name__ != saved.name:
        raise ValueError(
            f"The model was fitted with a {name} of your own. Pass {name}={saved.name}() to load."
        )
    return clone(given).set_params(**saved.options)
