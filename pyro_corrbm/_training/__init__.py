"""From labelled rows to a fitted model: folds, search, optimisers, calibration and fine-tuning."""
