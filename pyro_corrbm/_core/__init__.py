"""The mathematics: distributions, the ELBO, P0, and what priors and guides are built from."""
