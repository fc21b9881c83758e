"""``python -m pyro_corrbm``, for launchers such as ``torchrun -m pyro_corrbm fit``."""

from ._cli import main

if __name__ == "__main__":
    main()
