# The public names. Type checkers and the manual read this list, and __init__.py imports from it lazily.

from . import datasets as datasets
from . import diagnostics as diagnostics
from . import guides as guides
from . import likelihoods as likelihoods
from . import metrics as metrics
from . import plots as plots
from . import priors as priors
from ._comparison.comparing import compare as compare
from ._core.distributions import LogDirichlet as LogDirichlet
from ._core.distributions import MatrixNormal as MatrixNormal
from ._core.distributions import ScaledCorrelatedNormal as ScaledCorrelatedNormal
from ._core.elbo import EntropyScaledELBO as EntropyScaledELBO
from ._estimators.baselines import DropoutClassifier as DropoutClassifier
from ._estimators.baselines import SoftmaxClassifier as SoftmaxClassifier
from ._estimators.belief import BeliefClassifier as BeliefClassifier
from ._estimators.loading import load as load
from ._features.encoder import Encoder as Encoder
from ._labelling.project import LabellingProject as LabellingProject
from ._posterior.class_shares import ClassShares as ClassShares
from ._posterior.posterior import Posterior as Posterior
from ._report.reporting import report as report
from ._saving.manifest import model_info as model_info
from ._tables.reading import read_table as read_table
from ._training.finetuning.settings import FineTune as FineTune

__version__: str
