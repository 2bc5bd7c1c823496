"""The interface of ``fftgc.memory``."""

import dataclasses
import logging

import numpy as np
import psutil
import pytest

import fftgc
from fake import MiB, assert_nothing_held, collector_off, trap
from fftgc import memory
from fftgc.devices import host
from support import Target, random, require, run_python

LONG = 1_000_003  # a prime, whose tables take megabytes in every vendor's library


def test_stats_is_a_frozen_snapshot_that_prints_as_a_table():
    stats = memory.stats()
    names = [line.split()[0] for line in str(stats).splitlines()]
    assert " ".join(names) == (
        "limit allocated_bytes workspace_bytes peak_workspace_bytes cached_bytes descriptors pending "
        "handles commits destroyed cache_hits evictions collections rooted_queues"
    )
    assert all(type(getattr(stats, name)) is int for name in names)
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.limit = 0
    with memory.limit("1.5GiB"):
        assert str(memory.stats()).splitlines()[0].split() == ["limit", "1.5", "GiB"]


def test_a_device_is_named_by_an_array_or_a_plan(target):
    x = target.put(random(8))
    memory.set_limit(123_456_789, x)
    assert memory.stats(target.plan_fft(x).device).limit == 123_456_789
    assert (memory.stats().limit == 123_456_789) == target.on_host


@pytest.mark.parametrize(("device", "error"), [("tpu:0", ValueError), (0, TypeError), ([1.0], TypeError)])
def test_an_unknown_device_is_refused(device, error):
    with pytest.raises(error, match="device"):
        memory.stats(device)


@pytest.mark.parametrize(
    ("size", "nbytes"),
    [
        (4096, 4096),
        (np.int64(4096), 4096),
        (2e9, 2_000_000_000),
        ("4096", 4096),
        ("512MiB", 512 << 20),
        ("2 GB", 2_000_000_000),
        (" 1.5 kib ", 1536),
        ("3M", 3_000_000),
        (np.float32(1 << 30), 1 << 30),
    ],
)
def test_sizes(size, nbytes):
    memory.set_limit(size)
    assert memory.stats().limit == nbytes


def test_a_percentage_is_of_the_devices_memory(vendor):
    whole = vendor.stats().limit
    with memory.limit("50%", vendor.device), memory.limit("25%", vendor.device):
        assert vendor.stats().limit == whole // 4


@pytest.mark.parametrize("setter", [memory.set_limit, memory.set_cache_limit])
@pytest.mark.parametrize(
    "size",
    [
        -1,
        float("nan"),
        float("inf"),
        np.float32("inf"),
        10**400,
        "9" * 400,
        "",
        "lots",
        "1 XB",
        "-1GB",
        "101%",
        True,
        [1],
    ],
    ids=lambda size: repr(size)[:9],
)
def test_a_bad_size_is_refused_and_changes_nothing(setter, size):
    before = memory.stats().limit
    with pytest.raises(TypeError if isinstance(size, bool | list) else ValueError, match="limit"):
        setter(size)
    assert memory.stats().limit == before


def test_a_limit_block_restores_the_previous_setting():
    default = memory.stats().limit
    with memory.limit("1GiB"):
        with pytest.raises(KeyError), memory.limit(None):
            assert memory.stats().limit == default
            raise KeyError
        assert memory.stats().limit == 1 << 30
    assert memory.stats().limit == default


def test_the_variable_sets_the_default_limit():
    code = """
        from fftgc import memory
        print(memory.stats().limit)
        memory.set_limit(5)
        memory.set_limit(None)
        print(memory.stats().limit)
    """
    assert run_python(code, env={"FFTGC_MEMORY_LIMIT": "64MiB"}).split() == [str(64 * MiB)] * 2


def test_a_malformed_variable_is_named_in_the_error():
    code = """
        import fftgc, pytest
        for call in fftgc.memory.stats, lambda: fftgc.fft([1, 2]):
            with pytest.raises(ValueError, match="FFTGC_MEMORY_LIMIT.*'plenty'"):
                call()
        fftgc.memory.set_limit("1GB")
        assert fftgc.fft([1, 2])[0] == 3
    """
    run_python(code, env={"FFTGC_MEMORY_LIMIT": "plenty"})


@pytest.mark.parametrize(
    ("groups", "files", "wanted"),
    [
        ("0::/", {"memory.max": 512 * MiB}, 512 * MiB),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 256 * MiB}, 256 * MiB),
        ("0::/a/b", {"a/b/memory.max": 128 * MiB, "a/memory.max": 256 * MiB}, 128 * MiB),
        ("5:cpu:/x\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 64 * MiB}, 64 * MiB),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/", {}, None),
    ],
)
def test_the_default_limit_respects_a_container(tmp_path, monkeypatch, groups, files, wanted):
    contents = {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": n for name, n in files.items()}}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    read = host.container_memory
    monkeypatch.setattr(host, "container_memory", lambda: read(tmp_path))
    monkeypatch.setattr(memory._allocator(None).budget, "_device", host.HostDevice())
    assert memory.stats().limit == (wanted or psutil.virtual_memory().total)


def test_the_default_limit_respects_cupys_pool():
    require("cufft")
    gpu = Target("cufft")
    pool = gpu.xp.get_default_memory_pool()
    memory.reclaim(gpu.device)
    pool.set_limit(1 << 30)
    try:
        assert gpu.stats().limit == 1 << 30
        for n in range(10007, 10087, 2):
            y = gpu.fft(gpu.xp.ones((512, n), dtype=np.complex64), 1)
            assert abs(complex(y[-1, 0]) / n - 1) < 1e-5
    finally:
        pool.set_limit(0)


def test_workspace_is_counted_and_reclaimed(vendor):
    p = vendor.plan_fft(vendor.xp.zeros(LONG, dtype=np.complex64))
    stats = vendor.stats()
    assert 8 * LONG < stats.workspace_bytes <= p.workspace_bytes
    assert stats.workspace_bytes <= min(stats.peak_workspace_bytes, stats.allocated_bytes)
    with collector_off():
        trap(p)
        del p
        assert memory.reclaim(vendor.device) >= stats.workspace_bytes
    assert_nothing_held(vendor.stats())
    assert vendor.stats().descriptors == stats.descriptors - 1
    assert memory.reclaim(vendor.device) == 0


def test_a_large_result_is_counted_while_any_view_of_it_lives(vendor):
    def array_bytes():
        stats = vendor.stats()
        return stats.allocated_bytes - stats.workspace_bytes

    x = vendor.xp.ones((512, 1024), dtype=np.complex64)
    before = array_bytes()
    view = vendor.fft(x, 1)[3:5]
    assert array_bytes() == before + x.nbytes
    del view
    assert array_bytes() == before


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(("shape", "dims"), [((LONG,), None), ((16, 10007), 1), ((4, 32000, 16), 1)])
def test_the_estimate_is_close_and_keeps_nothing(vendor, shape, dims, real):
    x = vendor.xp.zeros(shape, dtype=np.float32 if real else np.complex64)
    estimate = memory.estimate(x, dims, real=real)
    assert_nothing_held(vendor.stats())
    with memory.limit(1, vendor.device):  # which starts the peak again
        pass
    (vendor.rfft if real else vendor.fft)(x, dims)
    one_shot = vendor.stats().peak_workspace_bytes
    needed = max(one_shot, (vendor.plan_rfft if real else vendor.plan_fft)(x, dims).workspace_bytes)
    assert needed - 4 * MiB <= estimate <= 4 * needed + 4 * MiB


def test_lowering_the_limit_evicts_at_once(vendor):
    x = vendor.xp.ones(LONG, dtype=np.complex64)
    p = vendor.plan_fft(x)
    with memory.limit(MiB, vendor.device):
        assert_nothing_held(vendor.stats())
        assert vendor.stats().peak_workspace_bytes <= MiB
        with pytest.raises(fftgc.OutOfMemoryError):
            p * x
    assert abs(complex((p * x)[0]) / LONG - 1) < 1e-5


def test_turning_the_cache_off_empties_it(vendor):
    x = vendor.put(random(1009))
    vendor.fft(x)
    assert vendor.stats().handles == 1
    memory.set_cache_limit(0, vendor.device)
    assert_nothing_held(vendor.stats())
    vendor.fft(x)
    memory.drain()
    assert_nothing_held(vendor.stats())


def test_a_plan_that_cannot_fit_leaks_nothing_and_a_small_one_works(vendor):
    memory.set_limit(8 * MiB, vendor.device)
    with pytest.raises(
        fftgc.OutOfMemoryError, match=rf"needs \d+ bytes.*limit is {8 * MiB} bytes.*cache"
    ) as got:
        vendor.plan_fft(vendor.xp.zeros(LONG, dtype=np.complex128))
    assert isinstance(got.value, MemoryError)
    assert isinstance(got.value, fftgc.FFTError)
    assert_nothing_held(vendor.stats())
    x = random(64)
    vendor.check(vendor.fft(vendor.put(x)), np.fft.fft(x))
    assert vendor.stats().peak_workspace_bytes <= 8 * MiB


def test_the_callers_arrays_never_cause_a_refusal(vendor):
    memory.set_limit(8 * MiB, vendor.device)
    x = vendor.xp.ones((512, 1024), dtype=np.complex64)
    kept = [vendor.fft(x, 1) for _ in range(8)]
    assert vendor.stats().allocated_bytes >= 32 * MiB
    assert all(complex(y[-1, 0]) == 1024 for y in kept)


def test_commits_evictions_and_collections_are_logged(vendor, caplog):
    x = vendor.put(random(1009))
    with caplog.at_level(logging.DEBUG, "fftgc"):
        vendor.fft(x)
        memory.set_cache_limit(0, vendor.device)
        memory.reclaim(vendor.device)
    records = [record for record in caplog.records if record.name == "fftgc"]
    assert {record.levelno for record in records} == {logging.DEBUG}
    commit, eviction, collection = (
        next(record.getMessage() for record in records if record.getMessage().startswith(word))
        for word in ("committed", "evicted", "collected")
    )
    assert "1009" in commit
    assert vendor.device in commit
    assert "the cache is full" in eviction
    assert "generation 2" in collection
