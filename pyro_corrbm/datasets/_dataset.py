"""What every loader returns."""

from dataclasses import dataclass

import pandas as pd

from .._utils.checks import require_count


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Tables with the columns ``text`` and ``label``, and what is known about the classes.

    Attributes
    ----------
    name : str
        The loader's name.
    train, test : DataFrame
        The two parts.
    validation : DataFrame or None
        Further labelled texts.
    out_of_scope, validation_out_of_scope : DataFrame or None
        Texts of none of the classes, to test and to develop on.
    taxonomy, descriptions : dict or None
        Each label's parent, and its description.
    similarity : DataFrame or None
        A matrix for scoring rankings, with the labels on both axes.
    """

    name: str
    train: pd.DataFrame
    test: pd.DataFrame
    validation: pd.DataFrame | None = None
    out_of_scope: pd.DataFrame | None = None
    validation_out_of_scope: pd.DataFrame | None = None
    taxonomy: dict[str, str] | None = None
    descriptions: dict[str, str] | None = None
    similarity: pd.DataFrame | None = None

    def few_shot(self, per_class: int, seed: int = 0) -> pd.DataFrame:
        """``per_class`` random training rows of each class, or all it has, indexed as in ``train``.

        For one seed, a larger sample contains every smaller one.

        Parameters
        ----------
        per_class : int
            The most rows of a class.
        seed : int, default=0
            Seeds the draw.

        Returns
        -------
        DataFrame
        """
        require_count("per_class", per_class)
        labels = self.train["label"].sample(frac=1, random_state=seed).explode()
        return self.train.loc[labels.groupby(labels.to_numpy()).head(per_class).index.unique()]

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {self.train['label'].explode().nunique():,} classes, "
            f"{len(self.train):,} training and {len(self.test):,} test texts)"
        )
