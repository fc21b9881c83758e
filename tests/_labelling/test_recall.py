from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import hypergeom

from pyro_corrbm._labelling.recall import Reading


def screening(new_project, size=300):
    return new_project(size, ["in", "out"], find="in")


def read(project, count, finds=()):
    rows = project.next(count)["row"].tolist()
    project.record(rows, ["in" if row in finds else "out" for row in rows])
    return rows


def test_the_evidence_is_a_ratio_of_hypergeometric_probabilities():
    found = np.arange(200) < 57
    reading = Reading(found, np.arange(200) >= 100, 500)
    # 57 of 61 is short of 95%, and 57 of 60 is not.
    assert reading.evidence(0.95) == pytest.approx(-hypergeom.logpmf(0, 400, 4, 100))


@pytest.mark.parametrize("seed", range(30))
def test_the_evidence_is_the_least_over_all_totals(seed):
    rng = np.random.default_rng(seed)
    found, drawn, recall = rng.random(60) < 0.3, rng.random(60) < 0.5, Fraction(int(rng.integers(5, 10)), 10)

    def log_likelihood(total):
        chances = ((total - found[:at].sum()) / (150 - at) for at in range(60))
        return sum(np.log(p if found[at] else 1 - p) for at, p in enumerate(chances) if drawn[at])

    totals = [total for total in range(found.sum() + 91) if found.sum() < recall * total]
    ratios = [
        log_likelihood(max(own for own in range(n) if own < recall * n)) - log_likelihood(n) for n in totals
    ]
    assert Reading(found, drawn, 150).evidence(float(recall)) == pytest.approx(min(ratios))


@pytest.mark.parametrize(("by_model", "hidden"), [(3, 1), (8, 3), (6, 3), (0, 2)])
def test_over_all_orders_of_draws_a_stop_seldom_falls_short(by_model, hidden):
    """The test is asked after every text, and the model never finds the hidden ones."""
    short = []
    for places in combinations(range(16), hidden):
        found = np.append(np.ones(by_model, bool), np.isin(np.arange(16), places))
        drawn = np.arange(len(found)) >= by_model
        end = next(n for n in range(1, 30) if Reading(found[:n], drawn[:n], len(found)).reaches(0.8, 0.7))
        short.append(found[:end].sum() < 0.8 * found.sum())
    assert 0 < np.mean(short) <= 0.3


def test_texts_that_the_user_picked_prove_nothing(new_project):
    (project := screening(new_project)).record(range(290), ["in"] * 40 + ["out"] * 250)
    assert not project.recall_reached()
    project.record(range(290, 298), ["out"] * 8)  # two more could not make 40 fall short
    assert project.recall_reached() and not project.recall_reached(0.99)


def test_draws_end_a_search_but_not_past_a_skip_or_for_texts_that_came_later(new_project):
    (project := screening(new_project)).record(range(100), ["in"] * 100)
    read(project, 40)
    assert not project.recall_reached()
    rows = read(project, 60)
    assert project.recall_reached() and not project.recall_reached(confidence=0.999)
    project.record(rows[:1], [None])
    assert not project.recall_reached()
    project.undo()
    project.add_texts(["A text from a later search"])
    assert not project.recall_reached()


def test_draws_that_were_picked_out_of_a_batch_do_not_count(new_project):
    (project := screening(new_project)).record(range(100), ["in"] * 100)
    first, *others = project.next(150)["row"]
    project.record(others, ["out"] * len(others))
    assert not project.recall_reached()
    project.record([first], ["out"])
    assert project.recall_reached()


def test_the_model_leads_from_the_first_find_until_it_runs_dry(new_project):
    project = screening(new_project)
    project._learner.status["choice"] = {"rows": list(range(300))}
    assert project.next(3)["random"].all()
    project.record([0], ["in"])
    while not (batch := project.next(5))["random"].any():
        read(project, 5, range(60))
    assert batch["random"].all() and 80 < len(project.to_frame()) < 130


def test_a_project_that_does_not_screen_has_no_recall(new_project):
    with pytest.raises(ValueError, match="find="):
        new_project().recall_reached()


def test_an_update_of_a_review_is_led_by_the_model_again(new_project):
    project = screening(new_project, 600)
    project._learner.status["choice"] = {"rows": (chosen := list(range(600)))}
    earlier = project.to_frame(unlabelled=True)[["text"]][:300].assign(label=["in"] * 40 + ["out"] * 260)
    project.import_labels(earlier)
    assert not project.next(5)["random"].any()
    while not project.recall_reached():
        read(project, 50)
    chosen += project.add_texts([f"Later {row}" for row in range(100)]).tolist()
    assert not project.next(5)["random"].any()
