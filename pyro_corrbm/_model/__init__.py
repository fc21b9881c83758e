"""The likelihoods, and the Pyro programs made of a prior, a guide and a likelihood."""
