"""Each line of surface.txt is a promise: a release may add lines and optional arguments, and takes none away."""

import importlib

import pytest
from support import surface


def test_the_names_signatures_and_flags_are_the_pinned_ones():
    """After an addition, run `make reference`, and read the difference."""
    assert surface.pinned().splitlines() == surface.PINNED.read_text("utf-8").splitlines()


def test_the_reference_is_up_to_date():
    assert surface.reference().splitlines() == surface.REFERENCE.read_text("utf-8").splitlines()


def test_every_name_says_what_it_is():
    assert [name for _, name, thing in surface.names() if not surface.summary(thing)] == []


@pytest.mark.parametrize("layer", surface.LAYERS)
def test_a_layer_lists_its_names_and_refuses_others(layer):
    module = importlib.import_module(f"callboard.{layer}")
    assert set(module.__all__) <= set(dir(module))
    assert not hasattr(module, "Kernel")
