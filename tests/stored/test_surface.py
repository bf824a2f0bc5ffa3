"""A program written against a release keeps working. Each release adds a list of what it made public."""

from pathlib import Path

import pytest

from tests.support.surface import surface


@pytest.mark.parametrize("released", sorted(Path(__file__).parent.glob("surface-*.txt")), ids=lambda path: path.name)
def test_nothing_that_was_public_is_gone(released):
    assert set(released.read_text().splitlines()) - surface() == set()
