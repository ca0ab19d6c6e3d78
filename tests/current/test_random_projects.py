"""Whatever happens to a project, a full run makes every table current.

MILLPOND_SEEDS sets how many projects are tried, such as 500 for a long run. It runs with --all.
"""

import os
from random import Random

import pytest
from crashing import crasher
from current.scenario import Scenario
from current.steps import STEPS, kill

SEEDS = int(os.environ.get("MILLPOND_SEEDS", "3"))
STEP_COUNT = 12


@pytest.fixture(scope="module")
def processes():
    with crasher() as one:
        yield one


def play(lake, seed, steps, processes=None):
    random = Random(seed)
    scenario = Scenario(lake, random, processes)
    try:
        scenario.start()
        for _ in range(STEP_COUNT):
            random.choice(steps)(scenario)
        scenario.settle()
    except Exception as error:
        project = scenario.layout.files()["lake.conf"]
        error.add_note("\n".join([f"seed {seed}, in {lake.root}, ended as:", project, "steps:", *scenario.script]))
        raise


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.slow
def test_a_full_run_makes_every_table_current(lake, seed):
    play(lake, seed, STEPS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(max(SEEDS // 3, 1)))
def test_a_full_run_makes_every_table_current_after_real_kills(lake, seed, processes):
    play(lake, seed, STEPS + [kill] * 15, processes)
