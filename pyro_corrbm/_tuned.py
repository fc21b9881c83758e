"""The constants that were set on data. docs/method.md has their data, and analysis/README.md what each earns.

Read each at call time, as ``_tuned.NAME``, so that a study can switch it off.
"""

# The words. Saved models depend on these.
#: The letters in a piece of a word.
PIECE_LENGTH = 4
#: What a piece or a pair of words counts for, beside a word's 1.
PAIR_AND_PIECE_WEIGHT = 0.5
#: The share of words that the encoder's vocabulary may lack before the texts look foreign to it.
FOREIGN_SHARE = 0.38

# The blocks.
#: The prior standard deviation of the log of a block's weight.
BLOCK_WEIGHT_SD = 1.5
#: The share of the features' variance below which a block is dropped.
NEGLIGIBLE_WEIGHT = 0.01
#: What divides the heaviest block in each lighter rival, and the weight at which those rivals end.
LIGHTER_STEP, LIGHTEST_WEIGHT = 3.0, 0.5
#: What is added to the variance of each dimension of the layers, in units of their median variance.
LAYER_FLOOR = 0.1

# The prior.
#: The share of the held-out loss that a larger σ0 must save.
SIGMA0_MARGIN = 0.05
#: The mean cosine between classes' names and their texts at which the names are fully believed.
TELLING_COSINE = 0.2
#: The weight of the pool's directions, where the search starts or cannot judge.
POOL_WEIGHT = 13.0
#: What is added to the covariance behind those directions, in units of its mean variance.
POOL_SHRINKAGE = 4.0
#: The part of a guessed label that comes from the text's neighbours.
NEIGHBOURS_SHARE = 0.8
#: The power to which a guessed label's probabilities are raised.
SHARPENING = 4
#: Where validation starts the strength of a P0 that falls with the distance between ordered classes.
ORDER_STRENGTH = 0.98

# Raters.
#: The prior's median for the votes that the common confusion, the common accuracy and the urn are worth.
RATERS_WORTH = 20.0
#: The prior's share of texts that mislead all raters, beyond the share that their correlation shows.
MISLED_SHARE = 0.03

# The calibration.
#: The likelihood's curvature at a fitted head, as a share of that at uniform probabilities.
FITTED_CURVATURE = 0.2
#: The prior standard deviation of a log temperature, and of each parameter of the spread from votes.
LOG_SCALE_SD = 0.5
#: The distance within which two rows are near-copies, as a share of the usual one within a class.
NEAR_COPY_DISTANCE = 0.5
#: The standard deviation of a logit of which the labels have taught nothing.
WEIGHT_SD = 2.0
#: The power of the confidence by which a sharp truth's variance is flattened, if nothing is learned yet.
DOUBT_POWER = 3.0
#: The largest σ0 that validation gives a guide on the weights.
LARGEST_SIGMA0 = 10.0
#: The factor on the spread of a fitted matrix normal, which is too small.
WEIGHT_SPACE_WIDENING = 1.2

# Choosing texts.
#: The power of a cosine that gives two texts' likeness.
LIKENESS_POWER = 3
#: The embedding's weight beside 1 for each set of terms, in the search for one class's texts.
FIND_EMBEDDING_WEIGHT = 0.04

# Novelty. Saved models depend on the last two.
#: What is added to the covariance within classes, in units of its mean variance.
NOVELTY_SHRINKAGE = 2.0
#: The weight of the largest logit, beside the distance's 1.
NOVELTY_LOGIT_WEIGHT = 0.5
#: The most that this logit counts for, in units of its typical size.
NOVELTY_CAP = 1.5

# Class shares.
#: The most texts that the prior on a group's shares is worth, in the draws that use Jeffreys' prior.
SHARES_MOST_PRIOR_TEXTS = 10.0
#: The labelled texts that a class's implied confusion is worth, for each held-out text of that class.
SHARES_IMPLIED_WORTH = 2.5
#: The limit that this worth approaches, however many texts were held out.
SHARES_MOST_IMPLIED_WORTH = 100.0
#: What a held-out text counts for in the confusion if a fold's head predicted it, and not the final one.
SHARES_OUT_OF_FOLD_WORTH = 0.3
#: The prior probability that a class has the same share in a batch as among the labelled texts.
SHARES_UNSHIFTED = 0.2
