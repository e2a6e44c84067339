from pathlib import Path

import numba
from numba.core.caching import CacheImpl

from exacttensor.kernels.cache import compiled, entry_point


def double(value):
    return 2 * value


def test_a_damaged_cache_is_written_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiled()(double)(2) == 4
    (index,) = Path(tmp_path).rglob("*.nbi")
    index.write_bytes(b"")
    assert entry_point()(double)(3) == 6
    again = compiled()(double)
    assert again(4) == 8 and sum(again.stats.cache_hits.values()) == 1


def test_a_full_disk_costs_only_time(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("os.replace", full)
    assert entry_point()(double)(2) == 4


def test_no_writable_folder_is_needed(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert compiled()(double)(2) == 4
