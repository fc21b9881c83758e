"""The constants that were set on data. Read each at call time, as ``_tuned.NAME``, for studies to patch."""

# Class shares. docs/shares.md has the data that set these, and what each contributes.
#: The most texts that the prior on a group's shares is worth, in the draws that use Jeffreys' prior.
SHARES_MOST_PRIOR_TEXTS = 10.0
#: The labelled texts that a class's implied confusion is worth, for each held-out text of that class.
SHARES_IMPLIED_WORTH = 2.5
#: The limit that this worth approaches, however many texts were held out.
SHARES_MOST_IMPLIED_WORTH = 100.0
#: What a held-out text counts for in the confusion if a fold's head predicted it, and not the final one.
SHARES_OUT_OF_FOLD_WORTH = 0.3
#: The part of an audit's prior that follows the group's own mix, and not the confusion.
SHARES_AUDIT_MIX = 0.5

TELLING_COSINE = 0.2
FITTED_CURVATURE = 0.2
LARGEST_SIGMA0 = 10.0
WEIGHT_SPACE_WIDENING = 1.2
LOG_TEMPERATURE_SD = 0.5
POOL_WEIGHT = 13.0
POOL_ERRORS = 0.0
RETRY = True
SELECTION_SLOPE = 0.1
WEIGHT_SD = 2.0
LEARNING_CURVE_DECAY = 0.5
DISAGREEMENT_SD = 0.5
NEIGHBOURS_SHARE = 0.8
SHARPENING = 4
POOL_SHRINKAGE = 4.0
NOVELTY_SHRINKAGE = 2.0
NOVELTY_LOGIT_WEIGHT = 0.5
NOVELTY_CAP = 1.5
LEAST_DOUBT = 0.05
LIKENESS_POWER = 3
SIGMA0_MARGIN = 0.05
PIECE_LENGTH = 4
PAIR_AND_PIECE_WEIGHT = 0.5
