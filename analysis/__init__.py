"""The experiments behind the docs' figures. They use only the package's public names."""
