"""What a fitted model answers: probabilities, intervals, sets, novelty and the ArviZ export."""
