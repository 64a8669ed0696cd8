"""Fixtures of the leaderboard tests."""

import pytest

from tests.claw_site.leaderboard.factories import register_all_categories_suite


@pytest.fixture
def all_categories_suite(db):
    """The suite `wide`, which has four tasks in every category."""
    return register_all_categories_suite()
