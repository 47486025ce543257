import itertools

import pytest

from akg.tuning.timing import Contender, race


def test_a_race_gives_the_least_time_of_a_call_without_its_reset():
    now, spells = [0.0], itertools.cycle([3, 2, 4])

    def spend(seconds):
        now[0] += seconds

    uneven, quick = Contender(lambda: spend(next(spells))), Contender(lambda: spend(1e-4), reset=lambda: spend(9))
    assert race([uneven, quick], 3, lambda: now[0]) == pytest.approx([2, 1e-4])
