"""A regression whose rows stay on the workers of a Dask cluster, with all the outliers in the first blocks."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from wdro.estimators import WassersteinRegressor

if __name__ == "__main__":
    rows, truth = 200_000, np.array([2.0, -1.0, 0.5, 0.0])
    rng = da.random.default_rng(0)
    X = rng.standard_normal((rows, 4), chunks=(25_000, 4))  # or dask.dataframe.read_parquet(...)
    y = X @ truth + rng.standard_normal(rows, chunks=25_000)
    broken = da.arange(rows, chunks=25_000) < rows // 10
    X, y = da.where(broken[:, None], 8 * X, X), da.where(broken, -64 * y, y)

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        model = WassersteinRegressor(contamination=0.15).fit(X, y)
        print(f"kept {model.inlier_mask_.sum().compute():,} of {rows:,} rows")

    print("true coefficients  ", truth)
    print("fitted coefficients", model.coef_.round(2))
    print(model.certificate_)
