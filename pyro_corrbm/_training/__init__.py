"""Fitting a model/guide pair to vectors: optimisers, validation and calibration."""
