"""Text classification that says how sure it is: Correlated Belief Matching in Pyro."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__

if TYPE_CHECKING:
    from . import datasets, diagnostics, guides, metrics, plots, priors
    from ._comparison.compare import compare
    from ._core.distributions import LogDirichlet, MatrixNormal, ScaledCorrelatedNormal
    from ._core.elbo import EntropyScaledELBO
    from ._estimators.baselines import DropoutClassifier, SoftmaxClassifier
    from ._estimators.belief import BeliefClassifier
    from ._estimators.loading import load
    from ._features.encoder import Encoder
    from ._posterior.class_shares import ClassShares
    from ._posterior.posterior import Posterior
    from ._saving.manifest import model_info
    from ._tables import read_table
    from ._training.finetuning.settings import FineTune

__all__ = [
    "BeliefClassifier",
    "ClassShares",
    "DropoutClassifier",
    "Encoder",
    "EntropyScaledELBO",
    "FineTune",
    "LogDirichlet",
    "MatrixNormal",
    "Posterior",
    "ScaledCorrelatedNormal",
    "SoftmaxClassifier",
    "compare",
    "datasets",
    "diagnostics",
    "guides",
    "load",
    "metrics",
    "model_info",
    "plots",
    "priors",
    "read_table",
]

# Names are imported on first use, so that `corrbm --help` need not wait for torch.
_HOMES = {
    "BeliefClassifier": "._estimators.belief",
    "ClassShares": "._posterior.class_shares",
    "DropoutClassifier": "._estimators.baselines",
    "Encoder": "._features.encoder",
    "EntropyScaledELBO": "._core.elbo",
    "FineTune": "._training.finetuning.settings",
    "LogDirichlet": "._core.distributions",
    "MatrixNormal": "._core.distributions",
    "Posterior": "._posterior.posterior",
    "ScaledCorrelatedNormal": "._core.distributions",
    "SoftmaxClassifier": "._estimators.baselines",
    "compare": "._comparison.compare",
    "load": "._estimators.loading",
    "model_info": "._saving.manifest",
    "read_table": "._tables",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
