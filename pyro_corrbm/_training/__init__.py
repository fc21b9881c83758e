"""Fitting a model/guide pair: optimisers, validation, calibration and fine-tuning."""
