"""The labelling project that users hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._project_file import ProjectFile
from .._tables.cells import as_text
from .._tables.projects import frame_of, label_table, search_caveat
from .._utils.checks import require_count, require_level
from .._utils.messages import warn
from .entries import Names, Pile, renamed, with_classes
from .importing import import_labels
from .learner import Learner, Status
from .opening import kind_of, open_project
from .page import Page
from .recall import Reading
from .serving import CANDIDATES, follows_the_model, next_rows

if TYPE_CHECKING:
    from .. import BeliefClassifier

# No person answers so many while a choice is made, but a program would soon be through the pile.
_MOST_UNSEEN = 25
_TEXTS_PER_PICK = 10  # or a program's batches would use up the part of a new pile that has been encoded


class LabellingProject:
    """Texts, classes and every decision on them in one file, with a model that learns as you label.

    In Jupyter, showing the project gives its page.

    Parameters
    ----------
    path : path
        The project's SQLite file, by custom ending in ``.corrbm``. It is opened if it exists.
    texts : array-like of shape (n_texts,) or DataFrame, optional
        The pile. A DataFrame's other columns are shown with each text. For a project that exists, these
        must be its texts in their order, and any further ones are added.
    classes : list, optional
        The names of the classes. Any that the project lacks are added.
    descriptions : mapping or Series, optional
        A few words on some classes, for the raters and the model.
    several, ordered : bool, default=False
        Whether a text may have several labels, or the classes are a scale from the lowest to the highest.
    find : label, optional
        The class that is sought. From then on the project screens: it serves the likeliest texts first.
    rater : str, optional
        The name under which decisions are recorded.
    **options
        Options of :class:`BeliefClassifier`, such as ``encoder`` or ``prior``. The file keeps ``text``,
        ``columns`` and the last ``encoder`` given, without its precision, device, runtime or cache. Pass the
        others each time.

    Raises
    ------
    ValueError
        If the file is no project, is from a newer release, or does not fit the arguments. It is left alone.

    Notes
    -----
    Each rater's latest label for a text stands, and different raters' labels count as votes. But a label
    replaces one that has no rater's name, or one that the page asked to be looked at again. The model runs
    in a process of its own, which ends after ten idle minutes, and its cache takes about 12 kB a text.

    Examples
    --------
    >>> project = LabellingProject("example.corrbm", test["text"], classes=sorted(set(test["label"])))
    >>> project.record([0, 1], test["label"][:2])
    >>> project.undo()
    1
    >>> project.to_frame()["row"].tolist()
    [0]
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        texts: Any = None,
        *,
        classes: Iterable[Any] | None = None,
        descriptions: Mapping[Any, str] | pd.Series | None = None,
        several: bool = False,
        ordered: bool = False,
        find: Any = None,
        rater: str = "",
        **options: Any,
    ) -> None:
        file = self._file = ProjectFile(path)
        self.rater, self._options, self._learner = rater, options, Learner(file, options)
        self._fitted: tuple[int, BeliefClassifier] | None = None
        classes = classes if classes is None else _listed(classes)
        open_project(file, texts, classes, descriptions, kind_of(several, ordered, options), find, options)

    @property
    def classes(self) -> list[Any]:
        """The names of the classes."""
        with self._file.transaction():
            return self._file.names

    def next(self, count: int = 1, *, wait: bool | None = None) -> pd.DataFrame:
        """The texts to label next. Until they are recorded, they may be given again.

        Parameters
        ----------
        count : int, default=1
            How many. There are fewer once the pile runs out.
        wait : bool, optional
            Whether to wait until the choice has learned from every label. By default a batch waits, and a
            single text comes at once, unless the choice is 25 decisions behind.

        Returns
        -------
        DataFrame
            Each text's ``row``, which is its position in the pile, its columns, and whether it is ``random``.
            Label the random ones too, and without looking at a prediction.
        """
        require_count("count", count)
        with (file := self._file).transaction():
            texts, is_led = len(file.sample_order), follows_the_model(file)
            needed = {"decisions": len(file.log), "texts": texts, "count": count}
        if file.settings["find"] is None:  # a search needs the whole pile, but other work can start on a part
            picks = count + needed["decisions"] * (count > 1)
            needed["texts"] = min(texts, CANDIDATES, _TEXTS_PER_PICK * picks)
        if wait is None and count == 1:
            needed["decisions"] -= _MOST_UNSEEN

        def is_ready(status: Status) -> bool:
            if wait is False or needed["decisions"] < 0:
                return True
            return "choice" in status and all(status["choice"][name] >= own for name, own in needed.items())

        status = self._learner.wait(is_ready, count=int(count)) if is_led and texts else {}
        rows = next_rows(file, status.get("choice", {}).get("rows", []), count)
        return frame_of(file, rows).assign(random=np.isin(rows, list(file.drawn))).infer_objects()

    def record(self, rows: Any, labels: Any, *, rater: str | None = None) -> None:
        """Write these decisions to the disk, all or none. Each replaces that rater's earlier one on its row.

        Parameters
        ----------
        rows : array-like of shape (n_rows,)
            Positions in the pile, as from :meth:`next`.
        labels : array-like of shape (n_rows,)
            A class for each, or with several labels a text, a list of them. None skips a text.
        rater : str, optional
            In place of the project's own.
        """
        rows, labels = ([rows], [labels]) if isinstance(rows, Integral) else (_listed(rows), _listed(labels))
        if len(rows) != len(labels):
            raise ValueError(f"The lengths differ: {len(rows)} rows but {len(labels)} labels.")
        with (file := self._file).transaction(write=True):
            rows, names = file.checked_rows(rows), Names(file.classes)
            keys = [names.answer(label, file.settings["kind"] == "several") for label in labels]
            file.decide((row, own, self._name(rater)) for row, own in zip(rows, keys, strict=True))
        self._learner.nudge()

    def undo(self, *, rater: str | None = None) -> int | None:
        """Take back the last decision of the project's rater, or of the one named.

        Parameters
        ----------
        rater : str, optional
            In place of the project's own.

        Returns
        -------
        int or None
            Its row, or None if there was nothing to take back.
        """
        undone = self._file.undo(self._name(rater))
        self._learner.nudge()
        return None if undone is None else undone.row

    def add_texts(self, texts: Any) -> np.ndarray:
        """Add those that the project lacks.

        Parameters
        ----------
        texts : array-like of shape (n_texts,) or DataFrame
            As for the constructor.

        Returns
        -------
        ndarray of shape (n_texts,)
            The row of each.
        """
        return Pile.of(texts, self._file.layout).add_to(self._file)

    def add_classes(self, classes: Iterable[Any], descriptions: Mapping[Any, str] | None = None) -> None:
        """Add classes, or describe them anew.

        Parameters
        ----------
        classes : list
            Their names. For ordered classes, give the whole new scale.
        descriptions : mapping, optional
            A few words on some classes.
        """
        with (file := self._file).transaction(write=True):
            file.set_classes(
                with_classes(file.classes, classes, descriptions, file.settings["kind"] == "ordered")
            )

    def rename_class(self, old: Any, new: Any) -> None:
        """Rename a class in all its decisions. The old name is still understood.

        Parameters
        ----------
        old, new : label
            Its name now, and one that no other class has had.
        """
        with self._file.transaction(write=True):
            self._file.set_classes(renamed(self._file.classes, old, new))

    def import_labels(self, table: Any, *, label: str = "label", rater: str | None = "rater") -> int:
        """Take in labels that were given elsewhere, and any texts that are new.

        A decision that the project has had before is not recorded again, so a second import undoes nothing.

        Parameters
        ----------
        table : DataFrame or path
            Texts and labels, of which some may be missing. A file is read by :func:`read_table`, which takes
            doccano's and Label Studio's JSON exports too. A project without classes takes them from here.
        label : str, default="label"
            The column of labels.
        rater : str or None, default="rater"
            The column that says who gave each, if there is one.

        Returns
        -------
        int
            How many decisions were recorded.
        """
        return import_labels(self._file, table, label, rater)

    def to_frame(self, *, unlabelled: bool = False) -> pd.DataFrame:
        """The labels that stand, by row. A text that several raters have labelled has a line for each.

        Parameters
        ----------
        unlabelled : bool, default=False
            Include the texts without a label.

        Returns
        -------
        DataFrame
            Each ``row``, its columns, its ``label``, ``rater`` and ``time`` in UTC, and whether it was
            ``random``.
        """
        return label_table(self._file, unlabelled).infer_objects()

    def history(self) -> pd.DataFrame:
        """Every decision in order, with those that were replaced or undone.

        Returns
        -------
        DataFrame
            Each one's ``row``, its ``action``, which is "label", "import", "skip" or "undo", and
            the last columns of
            :meth:`to_frame`.
        """
        with (file := self._file).transaction():
            lines = [
                (own.row, own.action, file.label_of(own), own.rater or None, own.time, own.random)
                for own in file.log
            ]
        return pd.DataFrame(lines, columns=["row", "action", "label", "rater", "time", "random"])

    @property
    def classifier(self) -> BeliefClassifier:
        """A classifier fitted to all labels so far, with the other texts as its pool. This waits for it."""
        from .fitting import Snapshot  # which imports PyTorch

        snapshot = Snapshot(self._file, self._options)
        if self._fitted is None or self._fitted[0] != snapshot.revision:
            self._fitted = snapshot.revision, snapshot.fit(range(snapshot.size))
            if caveat := search_caveat(self._file):
                warn(caveat)
        return self._fitted[1]

    def recall_reached(self, recall: float = 0.95, confidence: float = 0.95) -> bool:
        """Whether it is safe to stop screening. The test rests on random draws, and not on the model.

        You may ask after every text. :meth:`next` starts the draws once its finds have run dry.

        Parameters
        ----------
        recall : float, default=0.95
            The share of the sought texts that must have been found. Copies of a text count once.
        confidence : float, default=0.95
            At most 1 − ``confidence`` of screenings ever get True while they fall short.

        Returns
        -------
        bool
            It is False while any skipped text lacks a label.
        """
        require_level("recall", recall)
        require_level("confidence", confidence)
        with (file := self._file).transaction():
            if file.settings["find"] is None:
                raise ValueError("recall_reached needs a project that screens. Open it with find=.")
            return not file.skipped and Reading.of(file).reaches(recall, confidence)

    def serve(self, port: int = 8765, announce: Callable[[str], object] = print) -> None:
        """Serve the page to a browser on this machine, until the process is interrupted.

        Parameters
        ----------
        port : int, default=8765
            If it is in use, the next free one is taken.
        announce : callable, default=print
            It is given the page's address, which holds the token that every request needs.
        """
        from .server import serve

        serve(Page(self._file, self._learner, self.rater), port, announce)

    def close(self) -> None:
        """End the model's process, which starts again if it is needed. The decisions are already saved."""
        self._learner.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        with (file := self._file).transaction():
            labelled = len({own.row for own in file.labelled})
            return (
                f"LabellingProject({file.path.name!r}: {labelled:,} of {len(file.digests):,} texts labelled)"
            )

    def _ipython_display_(self) -> None:
        from .widget import show

        show(Page(self._file, self._learner, self.rater), repr(self))

    def _name(self, rater: str | None) -> str:
        return as_text(self.rater if rater is None else rater).strip()


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | Mapping):
        raise TypeError(f"Expected a list, an array or a Series; got {values!r:.60}.")
    return [own.item() if isinstance(own, np.generic) else own for own in values]
