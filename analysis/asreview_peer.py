"""ASReview's default model, which needs an environment of its own.

It is run as a script. Its input is the texts, whether each is sought, the starting rows and the size of a
batch, in JSON. It prints the rows in the order of reading, up to the last find.
"""

import json
import sys

import numpy as np
import pandas as pd
from asreview import ActiveLearningCycle, Simulate
from asreview.models.models import get_ai_config

if __name__ == "__main__":
    texts, sought, start, batch = json.load(sys.stdin)
    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    cycle.n_query = batch
    simulation = Simulate(
        pd.DataFrame({"title": "", "abstract": texts}), np.array(sought, int), cycle, print_progress=False
    )
    simulation.label(start)
    simulation.review()
    print(json.dumps(simulation._results["record_id"].tolist()))
