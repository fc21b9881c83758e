"""The normal prior with P0 = I."""

from dataclasses import dataclass

from ._normal import NormalPrior


@dataclass(kw_only=True, repr=False, eq=False)
class Independent(NormalPrior):
    """z(x) ~ N(m(x), σ0² I): the classes are unrelated.

    Parameters
    ----------
    sigma0 : float or "auto", default="auto"
        The prior standard deviation of a logit.
    description_weight : float or "auto", default="auto"
        m(x) is this multiple of the text's centred cosine to each class's description.
    weight_scale : float, "auto" or None, default="auto"
        See :class:`Prior`.
    """
