"""Text classification that says how sure it is: Correlated Belief Matching in Pyro."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, diagnostics, guides, metrics, plots, priors
    from ._baselines import DropoutClassifier, SoftmaxClassifier
    from ._classifier import BeliefClassifier
    from ._comparison import compare
    from ._distributions import ScaledCorrelatedNormal
    from ._elbo import EntropyScaledELBO
    from ._encoder import Encoder
    from ._finetuning.settings import FineTune
    from ._loading import load
    from ._posterior import Posterior
    from ._tables import read_table

__version__ = "0.1.0"

__all__ = [
    "BeliefClassifier",
    "DropoutClassifier",
    "Encoder",
    "EntropyScaledELBO",
    "FineTune",
    "Posterior",
    "ScaledCorrelatedNormal",
    "SoftmaxClassifier",
    "compare",
    "datasets",
    "diagnostics",
    "guides",
    "load",
    "metrics",
    "plots",
    "priors",
    "read_table",
]

# Names are imported on first use, so that `corrbm --help` need not wait for torch.
_HOMES = {
    "BeliefClassifier": "._classifier",
    "DropoutClassifier": "._baselines",
    "Encoder": "._encoder",
    "EntropyScaledELBO": "._elbo",
    "FineTune": "._finetuning.settings",
    "Posterior": "._posterior",
    "ScaledCorrelatedNormal": "._distributions",
    "SoftmaxClassifier": "._baselines",
    "compare": "._comparison",
    "load": "._loading",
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
