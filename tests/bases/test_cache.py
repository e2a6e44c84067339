import pytest

from exacttensor.bases import Hermite
from exacttensor.bases.exact import cache


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Fetch one matrix through an empty cache; the result says whether it had to be built."""
    original = Hermite(6, "1/3", "pi").moment(2)
    monkeypatch.setenv("EXACTTENSOR_CACHE", str(tmp_path / "cache"))

    def fetch():
        built = []
        matrix = cache.cached("key", lambda: built.append(True) or original)
        assert matrix.to_sympy() == original.to_sympy()
        return bool(built)

    return fetch


def test_an_entry_is_reused_within_a_version(fetch, monkeypatch):
    assert [fetch(), fetch()] == [True, False]
    monkeypatch.setattr(cache, "VERSION", cache.VERSION + 1)
    assert fetch()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data.replace(b'"1 ', b'"3 '),
        lambda data: b"\xff\n{}",
    ],
)
def test_a_damaged_entry_is_rebuilt(fetch, tmp_path, damage):
    fetch()
    (path,) = tmp_path.rglob("*.json")
    path.write_bytes(damage(path.read_bytes()))
    assert [fetch(), fetch()] == [True, False]


def test_an_unwritable_folder_only_costs_time(fetch, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EXACTTENSOR_CACHE", str(tmp_path / "file"))
    assert [fetch(), fetch()] == [True, True]


def test_the_folder_is_trimmed(fetch, monkeypatch):
    fetch()
    monkeypatch.setattr(cache, "MAX_BYTES", 0)
    monkeypatch.setattr(cache, "_TRIM_EVERY", 1)
    cache.cached("another", Hermite(2).gram)
    assert fetch()
