from contextlib import closing

import pytest

from support.farm import QUICK_DELAYS, Farm
from support.redis_server import RedisServer


@pytest.fixture(scope="module", autouse=True)
def quick_delays():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in QUICK_DELAYS.items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def farm(sandbox):
    """A Redis without workers."""
    with closing(Farm(RedisServer(), sandbox)) as farm:
        yield farm


@pytest.fixture(scope="module")
def staffed_farm(tmp_path_factory, quick_delays):
    """A farm with one worker, for the tests of a module that leave it unharmed."""
    with closing(Farm(RedisServer(), tmp_path_factory.mktemp("farm"))) as farm:
        farm.start()
        yield farm
