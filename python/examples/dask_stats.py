"""Prints each tensor's statistics as a line of JSON, computed on a Dask cluster.

    python dask_stats.py MODEL [SCHEDULER]

Without a scheduler's address, it starts two workers on this machine. A tensor travels as a
reference, so each worker reads only its own; every worker must see the model at the same path.
"""

import json
import math
import sys

from distributed import Client, LocalCluster

import tensorctl


def line_for(tensor: tensorctl.Tensor) -> str:
    # JSON has no NaN.
    stats = {
        key: None if isinstance(value, float) and math.isnan(value) else value
        for key, value in tensorctl.stats(tensor).items()
    }
    return json.dumps({"name": tensor.name, "stats": stats})


def main(path: str, scheduler: str | None = None) -> None:
    tensors = list(tensorctl.open(path).values())
    cluster = scheduler or LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with Client(cluster) as client:
        for line in client.gather(client.map(line_for, tensors)):
            print(line)


if __name__ == "__main__":
    main(*sys.argv[1:])
