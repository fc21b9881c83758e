"""A classifier fitted to a project's labels."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from .. import BeliefClassifier, Encoder, Posterior, likelihoods
from .._project_file import ProjectFile
from .opening import KEPT_OF_ENCODER


def new_classifier(file: ProjectFile, options: Mapping[str, Any]) -> BeliefClassifier:
    """For the classes that the file last had. By default, embeddings are kept in a folder beside it."""
    options, layout = dict(options), file.layout
    if not isinstance(encoder := options.get("encoder", "auto"), Encoder):
        encoder = Encoder(encoder)
    kept = {key: own for key, own in file.settings.get("encoder", {}).items() if key in KEPT_OF_ENCODER}
    kept = kept if encoder.name == "auto" else {}
    options["encoder"] = clone(encoder).set_params(**kept, cache=encoder.cache or f"{file.path}-cache")
    if not layout.is_plain:
        options = {"text": layout.text, "columns": layout.columns or None} | options
    if file.settings["kind"] == "several":
        options.setdefault("likelihood", likelihoods.MultiLabel())
    elif file.settings["kind"] == "ordered":
        options["likelihood"] = clone(options.get("likelihood", likelihoods.Ordinal())).set_params(
            order=file.names
        )
    described = {own.name: own.description for own in file.classes.values() if own.description}
    return BeliefClassifier(classes=file.names, descriptions=described or None, **options)


class Snapshot:
    """The project's classes and labels at one moment."""

    def __init__(self, file: ProjectFile, options: Mapping[str, Any], with_labels: bool = True) -> None:
        with file.transaction():
            self.file, self.revision, self.classes = file, file.revision, file.classes
            self.decisions, self.size = file.labelled if with_labels else [], len(file.digests)
            self.labels = pd.Series(list(map(file.label_of, self.decisions)), dtype=object, name="label")
            self.classifier = new_classifier(file, options)

    def inputs(self, rows: Iterable[int]) -> Any:
        layout = self.file.layout
        return layout.unpacked(pd.Series(self.file.texts(rows), dtype=object, name=layout.text[0]))

    def fit(self, pool: Iterable[int]) -> BeliefClassifier:
        if len(self.classes) < 2:
            raise ValueError("A classifier needs at least two classes. Add them with add_classes.")
        labelled = self.inputs([own.row for own in self.decisions])
        return self.classifier.fit(labelled, self.labels.infer_objects(), unlabelled=self.inputs(pool))


class Fit(NamedTuple):
    snapshot: Snapshot
    rows: np.ndarray  # those of the posterior, in order
    posterior: Posterior
