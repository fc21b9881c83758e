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
