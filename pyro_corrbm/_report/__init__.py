"""A model's results on labelled texts: as numbers, in plain words, and as one HTML page."""
