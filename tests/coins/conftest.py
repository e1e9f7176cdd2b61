import pytest

from jaxmix import coins


@pytest.fixture(scope="session")
def real_coins(real_data):
    def read(name):
        table = real_data(f"coins/{name}")
        return coins.histogram(
            table["successes"], table["trials"], table.get_column("count", default=None)
        )

    return read
