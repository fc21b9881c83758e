"""Plumbing that every layer may use: seeds, messages, atomic writes and checks of options."""
