"""Likelihoods: how what was observed of a text depends on its logits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.nn.functional import cross_entropy

from .._core.distributions.tally import Tally
from .._data.targets import Targets

#: A log-probability, in the site's batch shape, from the guide's distributions by site name.
Expectation = Callable[[Mapping[str, Any]], Tensor | None]


class Likelihood:
    """All that training knows about labels.

    ``labels`` is a tensor with a row for each text, in a form that only the likelihood reads. Nothing else
    takes the classes to exclude each other before prediction, so a text may have several labels.
    """

    def distribution(self, logits: Tensor, labels: Tensor | None) -> TorchDistribution:
        """The distribution of each text's labels. It is given them, if any, to check their form."""
        raise NotImplementedError

    def observe(self, logits: Tensor, labels: Tensor | None, expected: Expectation | None = None) -> Tensor:
        """The Pyro site ``label``. ``expected`` offers the ELBO a better estimate of its term."""
        infer: Any = {"expected_log_prob": expected} if expected and labels is not None else {}
        return pyro.sample("label", self.distribution(logits, labels), obs=labels, infer=infer)

    def log_prob(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The site's log-probability, ``[text]``, for the mode's closed form. Override it to be quicker."""
        return self.distribution(logits, labels).log_prob(labels)

    def dirichlet_log_prob(self, concentration: Tensor, labels: Tensor) -> Tensor | None:
        """Its expectation under π ~ Dirichlet(concentration), or None to leave that to sampling."""
        return None

    def held_out_loss(self, probabilities: Tensor, labels: Tensor) -> Tensor:
        """The log loss of each held-out text, which chooses the options and the temperature."""
        return -self.log_prob(probabilities.clamp(min=1e-12).log(), labels)

    def class_shares(self, labels: Tensor, n_classes: int) -> Tensor:
        """How each text is divided among the classes, ``[text, class]``, dense or sparse."""
        raise NotImplementedError

    def weights(self, labels: Tensor) -> Tensor:
        """How much each text counts."""
        return torch.ones(len(labels))

    def strata(self, labels: Tensor) -> Tensor:
        """A whole number for each text, by which samples of the texts are stratified."""
        raise NotImplementedError


class Categorical(Likelihood):
    """One class a text, given by its index."""

    def distribution(self, logits: Tensor, labels: Tensor | None) -> TorchDistribution:
        if labels is not None and labels.dim() != 1:  # [text, 1] would broadcast without complaint
            raise ValueError(f"labels must have shape [text]; got {list(labels.shape)}.")
        return dist.Categorical(logits=logits)

    def log_prob(self, logits: Tensor, labels: Tensor) -> Tensor:
        return -cross_entropy(logits, labels, reduction="none")

    def dirichlet_log_prob(self, concentration: Tensor, labels: Tensor) -> Tensor:
        of_label = concentration[..., torch.arange(len(labels)), labels]
        return of_label.digamma() - concentration.sum(-1).digamma()

    def class_shares(self, labels: Tensor, n_classes: int) -> Tensor:
        cells, shape = torch.stack([torch.arange(len(labels)), labels]), (len(labels), n_classes)
        return torch.sparse_coo_tensor(cells, torch.ones(len(labels)), shape, check_invariants=False)

    def strata(self, labels: Tensor) -> Tensor:
        return labels


class Votes(Likelihood):
    """Σ_k m_k log π_k, for a mass m ``[text, class]``: counts of votes, soft labels or weighted labels.

    Class indices are taken too, each as a single vote.
    """

    def distribution(self, logits: Tensor, labels: Tensor | None) -> TorchDistribution:
        if labels is None or labels.dim() == 1:
            return dist.Categorical(logits=logits)
        return Tally(self._of_nodes(logits.log_softmax(-1)))

    def dirichlet_log_prob(self, concentration: Tensor, labels: Tensor) -> Tensor:
        if labels.dim() == 1:
            return Categorical().dirichlet_log_prob(concentration, labels)
        # The sum of some classes' probabilities has the sum of their concentrations.
        of_nodes = self._of_nodes(concentration.log()).exp()
        return (labels * (of_nodes.digamma() - concentration.sum(-1, keepdim=True).digamma())).sum(-1)

    def class_shares(self, labels: Tensor, n_classes: int) -> Tensor:
        return labels / labels.sum(1, keepdim=True)

    def weights(self, labels: Tensor) -> Tensor:
        return labels.sum(1)

    def strata(self, labels: Tensor) -> Tensor:
        return labels.argmax(1)

    def _of_nodes(self, log_values: Tensor) -> Tensor:
        return log_values


class ParentLabels(Votes):
    """Votes with further columns, for labels that mean "one of these classes".

    ``members`` is bool ``[parent, class]``. A parent's probability is the sum of its classes'.
    """

    def __init__(self, members: Tensor) -> None:
        self.members = members

    def class_shares(self, labels: Tensor, n_classes: int) -> Tensor:
        shares = super().class_shares(labels, n_classes)
        return shares[:, :n_classes] + shares[:, n_classes:] @ (self.members / self.members.sum(1, True))

    def _of_nodes(self, log_values: Tensor) -> Tensor:
        parents = [log_values[..., members].logsumexp(-1, keepdim=True) for members in self.members]
        return torch.cat([log_values, *parents], -1)


def likelihood_for(targets: Targets) -> Likelihood:
    if len(targets.parents):
        return ParentLabels(torch.tensor(targets.parents))
    return Categorical() if targets.is_plain else Votes()
