"""Training the encoder with the heads: its options, loop, checkpoints and processes."""
