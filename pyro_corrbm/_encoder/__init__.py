"""Turning texts into vectors."""

from .encoder import DEFAULT_ENCODER, Encoder

__all__ = ["DEFAULT_ENCODER", "Encoder"]
