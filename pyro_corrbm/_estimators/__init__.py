"""scikit-learn's face of the package: the classifiers, and loading and comparing them."""
