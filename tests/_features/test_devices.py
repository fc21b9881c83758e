"""The choice and the seeding of devices that the tests' machine may lack, against mocks of them."""

from contextlib import contextmanager

import pytest
import torch

from pyro_corrbm._features.pretrained import choose_device, has_bfloat16
from pyro_corrbm._utils.randomness import seeded


@pytest.mark.parametrize(("cards", "expected"), [(1, "cuda:0"), (4, "cuda:3")])
def test_a_process_takes_a_card_that_it_can_see(monkeypatch, cards, expected):
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    assert choose_device(None) == expected


def test_bfloat16_is_looked_for_on_the_requested_card(monkeypatch):
    current = ["cuda:0"]

    @contextmanager
    def device(name):
        current.append(name)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: current[-1] == "cuda:1")
    assert has_bfloat16("cuda:1") and not has_bfloat16("cuda:0")


def test_apples_generator_is_seeded_and_put_back(monkeypatch):
    generator = torch.Generator().manual_seed(1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda _: generator.get_state())
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, _: generator.set_state(state))
    with seeded(7):
        assert generator.initial_seed() == 7
    assert generator.initial_seed() == 1
