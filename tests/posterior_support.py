from types import SimpleNamespace

import numpy as np
import torch

from pyro_corrbm import Posterior, likelihoods
from pyro_corrbm._core.logits import NormalLogits
from pyro_corrbm._posterior.caveats import Caveat, Caveats
from pyro_corrbm._posterior.posterior import Origin


def normal_posterior(location, classes, texts=None, scale=0.5, caveat=None):
    """Logits N(location, scale²), under the prior N(0, 3²)."""
    location = torch.as_tensor(location, dtype=torch.float32)
    rows, count = location.shape
    caveats = Caveats(*[Caveat(caveat)] * 2)
    origin = Origin(
        model=SimpleNamespace(
            prior_logits=lambda x, draws: 3 * torch.randn(draws, len(x), count),
            likelihood=likelihoods.Categorical(),
            observed=lambda logits, labels: torch.distributions.Categorical(logits=logits),
        ),
        caveats=caveats,
        held_out=SimpleNamespace(is_ordered=False),
        **dict.fromkeys(["taxonomy", "feature_map", "known_rows", "learnable", "consensus"]),
    )
    return Posterior(
        classes=np.asarray(classes),
        texts=None if texts is None else np.array(texts, dtype=object),
        novelty=lambda features: features[:, 0],
        n_truncated=0,
        _unshifted=NormalLogits(location, torch.full_like(location, scale), torch.eye(count)),
        _features=torch.zeros(rows, 1),
        _origin=origin,
        _shift=None,
        _digests=np.arange(rows),
    )
