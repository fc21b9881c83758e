"""The normal prior with P0 = I."""

from dataclasses import dataclass

from ._normal import NormalPrior


@dataclass(kw_only=True, repr=False, eq=False)
class Independent(NormalPrior):
    """z(x) ~ N(m(x), σ0² I): the classes are unrelated.

    :param sigma0: the prior standard deviation of a logit, or ``"auto"`` to validate it.
    :param description_weight: m(x) is this multiple of the text's centred cosine to each class's
        description; 0 for a zero mean, or ``"auto"`` to validate it.
    :param weight_scale: see :class:`Prior`.
    """
