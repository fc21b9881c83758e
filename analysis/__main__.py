"""python -m analysis [STUDY ...]: run what the results lack, then rewrite the docs' tables."""

import argparse
import warnings
from importlib import import_module

from .markdown import fill_docs

STUDIES = (
    "accuracy",
    "ablation",
    "blocks",
    "release",
    "comparison",
    "decisions",
    "intervals",
    "reference_intervals",
    "votes",
    "several_labels",
    "ordered",
    "raters",
    "labelling",
    "labelling_page",
    "screening",
    "chosen_labels",
    "random_labels",
    "pools",
    "wrong_labels",
    "shares",
    "share_pieces",
    "finetuning",
    "ideas",
    "encoders",
    "speed",
    "precisions",
    "waits",
    "export",
    "scale",
)

parser = argparse.ArgumentParser(prog="python -m analysis", description=__doc__)
parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"of {', '.join(STUDIES)}; all by default")
names = parser.parse_args().studies or STUDIES
if unknown := sorted(set(names) - set(STUDIES)):
    parser.error(f"no such study: {', '.join(unknown)}")

warnings.filterwarnings("ignore", ".*(were truncated|not known to cover|not to be trusted)")
for name in names:
    fill_docs(import_module(f".{name}", __package__).tables())
