"""Transforms of an array and of a line that no worker could hold, on two worker processes."""

import os

import numpy as np
import pytest

import fftgc
from support import assert_close, random, require

SHAPE = (400, 512, 512)  # 400 MiB of float32
WORKER_MEMORY = 384 * 2**20  # the libraries, the buffers and the chunks at hand take about half
WAVES = {(3, 5, 7): 1.0, (397, 200, 101): 0.5}  # amplitudes by frequency
LINE = 7000 * 7500  # 400 MiB of float64
TONES = {5: 1.0, 23_456_789: 0.5}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    dask, distributed = require("dask"), require("distributed")
    settings = {
        "temporary-directory": str(tmp_path_factory.mktemp("dask")),
        "distributed.p2p.storage.buffer": "16 MiB",
        "distributed.p2p.comm.buffer": "16 MiB",
        "distributed.scheduler.allowed-failures": 0,
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            memory_limit=WORKER_MEMORY,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",  # where the status pages go; the dashboard itself is off
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def waves(block_info):
    """One chunk of a sum of plane waves."""
    block = np.zeros(block_info[None]["chunk-shape"], np.float32)
    for frequency, amplitude in WAVES.items():
        places = zip(frequency, SHAPE, block_info[None]["array-location"], strict=True)
        a, b, c = np.ix_(*(np.exp(2j * np.pi * k / n * np.arange(*span)) for k, n, span in places))
        block += ((amplitude * a * b).astype(np.complex64) * c.astype(np.complex64)).real
    return block


def spectrum_error(block, block_info):
    """How far a chunk of the normalised half spectrum is from one spike for each wave."""
    block, spans = block.copy(), block_info[0]["array-location"]
    for frequency, amplitude in WAVES.items():
        if all(start <= k < stop for k, (start, stop) in zip(frequency, spans, strict=True)):
            block[tuple(k - start for k, (start, _) in zip(frequency, spans, strict=True))] -= amplitude / 2
    return np.full((1, 1, 1), np.linalg.norm(block))


@pytest.mark.timeout(180)
def test_array_larger_than_a_worker(client):
    import dask.array as da

    chunks = da.core.normalize_chunks((10, -1, -1), SHAPE)
    x = da.map_blocks(waves, chunks=chunks, meta=np.zeros((0, 0, 0), np.float32))
    limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
    assert len(limits) == 2 and x.nbytes > max(limits.values())
    workers, commits = client.run(os.getpid), fftgc.memory.stats().commits
    y = (1 / x.size) * fftgc.plan_rfft(x) * x
    errors = y.map_blocks(spectrum_error, chunks=(1, 1, 1), meta=np.zeros((0, 0, 0), np.float32))
    assert np.linalg.norm(errors.compute()) < 1e-6 * np.linalg.norm(list(WAVES.values())) / 2
    assert client.run(os.getpid) == workers  # none was killed for its memory
    assert all(stats.commits for stats in client.run(fftgc.memory.stats).values())
    assert fftgc.memory.stats().commits == commits


def tones(block_info):
    """One chunk of a long line."""
    places = np.arange(*block_info[None]["array-location"][0])
    return sum(each * np.cos(places * k % LINE * (2 * np.pi / LINE)) for k, each in TONES.items())


def spikes(block_info):
    """One chunk of its normalised half spectrum."""
    start, stop = block_info[None]["array-location"][0]
    block = np.zeros(stop - start, complex)
    for k, amplitude in TONES.items():
        if start <= k < stop:
            block[k - start] = amplitude / 2
    return block


@pytest.mark.thorough
@pytest.mark.timeout(300)
@pytest.mark.parametrize("inverse", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_line_longer_than_a_worker(client, inverse):
    import dask.array as da

    def made(function, length, dtype):
        chunks = da.core.normalize_chunks((8 << 20) // np.dtype(dtype).itemsize, (length,))
        return da.map_blocks(function, chunks=chunks, meta=np.zeros(0, dtype))

    def distance(a, b):
        return float((abs(a - b.rechunk(a.chunks)) ** 2).sum().compute()) ** 0.5

    x, spectrum = made(tones, LINE, float), made(spikes, LINE // 2 + 1, complex)
    assert x.nbytes > WORKER_MEMORY
    workers, p = client.run(os.getpid), fftgc.plan_rfft(x, norm="forward")
    size = np.linalg.norm(list(TONES.values()))
    if inverse:
        assert distance(p.inv * spectrum, x) < 1e-14 * size * (LINE / 2) ** 0.5
    else:
        assert distance(p * x, spectrum) < 1e-14 * size / 2
    assert client.run(os.getpid) == workers


def test_plans_travel_and_each_worker_keeps_its_own_budget(client):
    x, response = random((4, 1 << 14)), random(1 << 14, seed=1)
    f, limit = fftgc.plan_filter(x, response, 1), fftgc.memory.stats().limit
    one, other = client.run(os.getpid)
    client.run(fftgc.memory.set_limit, "24MiB", workers=[one])
    try:
        for worker in (one, other):
            assert_close(client.submit(f.H, x, workers=[worker], pure=False).result(), f.H * x)
        stats = client.run(fftgc.memory.stats)
    finally:
        client.run(fftgc.memory.set_limit, None)
    assert (stats[one].limit, stats[other].limit, fftgc.memory.stats().limit) == (24 << 20, limit, limit)
    assert stats[one].commits and stats[one].workspace_bytes <= stats[one].limit
