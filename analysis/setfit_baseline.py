"""SetFit (Tunstall et al., 2022). Needs ``pip install ".[setfit]"``."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from pyro_corrbm import Encoder

from .logistic import TunedLogistic, best_temperature


class SetFit:
    """One epoch on 10 like and 10 unlike pairs for each row; the library's default takes all pairs.

    Its own head is an untuned logistic regression, so it gets the tuned one that the other baselines have.
    """

    def __init__(self, encoder: str, seed: int, folder: Path) -> None:
        self.encoder, self.seed, self.folder = encoder, seed, folder

    def fit(self, texts: Any, labels: Any) -> Self:
        model = SetFitModel.from_pretrained(self.encoder)
        arguments = TrainingArguments(
            output_dir=str(self.folder),
            num_iterations=10,
            seed=self.seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        rows = Dataset.from_dict({"text": list(texts), "label": np.unique(labels, return_inverse=True)[1]})
        Trainer(model=model, args=arguments, train_dataset=rows).train()
        model.model_body.save(str(self.folder / "encoder"))
        self.head_ = TunedLogistic(Encoder(self.folder / "encoder"), self.seed).fit(texts, labels)
        self.classes_ = self.head_.classes_
        return self

    def calibrate(self, texts: Any, labels: Any) -> None:
        """On further rows: the encoder has learned the training rows, so they cannot set a temperature."""
        logits = self.head_.model_.decision_function(self.head_.encoder.encode(texts))
        self.head_.temperature_ = best_temperature(logits, np.searchsorted(self.classes_, labels))[1]

    def predict_proba(self, texts: Any) -> np.ndarray:
        return self.head_.predict_proba(texts)
