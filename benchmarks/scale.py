"""A regression over Parquet files three times the workers' memory limit, with all its outliers in the first files.

    python -m benchmarks.scale [--workers N] [--files N] [--loss huber]

It prints each pass over the rows, the bytes that reached the driver, the peak memory and the coefficients' error.
"""

import argparse
import pickle
import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from wdro.estimators import WassersteinRegressor

LIMIT = 750e6  # bytes, for each worker; its libraries take about 300 MB
ROWS, FEATURES = 50_000, [f"x{j}" for j in range(50)]  # of a file
TRUTH, INTERCEPT, BAD = np.linspace(-2, 2, len(FEATURES)), 3.0, 0.1


def write(folder, number, files):
    """The first tenth of the files have levered rows with the wrong sign."""
    rng = np.random.default_rng(number)
    x = rng.standard_normal((ROWS, len(FEATURES)))
    y = x @ TRUTH + INTERCEPT + rng.standard_normal(ROWS)
    if number < BAD * files:
        x, y = 8 * x, -64 * y
    path = folder / f"{number:05}.parquet"
    pd.DataFrame(x, columns=FEATURES).assign(y=y).to_parquet(path, compression=None, use_dictionary=False)
    return path.stat().st_size


class Meter(Client):
    """Prints the time of each computation, and the pickled size of what it returns to the driver."""

    def __init__(self, cluster):
        super().__init__(cluster)
        self.returned = 0

    def get(self, *args, **kwargs):
        start = time.perf_counter()
        result = super().get(*args, **kwargs)
        seconds, size = time.perf_counter() - start, len(pickle.dumps(result))
        self.returned += size
        print(f"{seconds:5.1f} s, {size:10,} bytes to the driver", flush=True)
        return result


def usage(dask_worker):
    """A worker's peak memory, the bytes that it has read from files, and those that other workers sent it."""
    read = int(Path("/proc/self/io").read_text().split()[1])
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        read,
        sum(entry["total"] for entry in dask_worker.transfer_incoming_log),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--files", type=int, default=112, help="of 20 MB each")
    parser.add_argument("--loss", default="absolute")
    arguments = parser.parse_args()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with tempfile.TemporaryDirectory() as folder:
        size = sum(write(Path(folder), number, arguments.files) for number in range(arguments.files))
        with (
            LocalCluster(n_workers=arguments.workers, memory_limit=LIMIT, **local) as cluster,
            Meter(cluster) as client,
        ):
            before, start, table = client.run(usage), time.perf_counter(), dd.read_parquet(folder)
            model = WassersteinRegressor(0.15, loss=arguments.loss).fit(table[FEATURES], table["y"])
            seconds, after, returned = time.perf_counter() - start, client.run(usage), client.returned
            rows, bad = ROWS * arguments.files, ROWS * int(np.ceil(BAD * arguments.files))
            missed, lost = int(model.inlier_mask_[:bad].sum()), int((~model.inlier_mask_[bad:]).sum())
    if after.keys() != before.keys():
        raise SystemExit("a worker ran out of memory and was restarted")
    _, read, exchanged = np.sum(list(after.values()), axis=0) - np.sum(list(before.values()), axis=0)
    error = np.abs(np.append(model.coef_ - TRUTH, model.intercept_ - INTERCEPT)).max()
    print(f"{rows:,} rows, {size / 1e9:.2f} GB: {size / arguments.workers / LIMIT:.2f} times the workers' memory limit")
    print(f"fit in {seconds:.0f} s; read {read / 1e9:.1f} GB, or {read / size:.1f} passes")
    print(f"{returned / 1e6:.0f} MB to the driver, {exchanged / 1e6:.0f} MB between workers")
    print(f"peak memory: worker {max(each[0] for each in after.values()) / 1e6:.0f} MB, ", end="")
    print(f"driver with scheduler {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6:.0f} MB")
    print(f"{missed} outliers kept, {lost} good rows removed; largest error of a coefficient {error:.4f}")
    if error > 10 / np.sqrt(rows) + 3 * model.radius_:
        raise SystemExit("the true coefficients were not recovered")


if __name__ == "__main__":
    main()
