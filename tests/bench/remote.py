"""A cast from a server that adds 50 ms and gives each connection 25 MB/s, beside curl."""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
from harness import compare, print_head, print_machine, print_ratio, require

sys.path.append(str(Path(__file__).resolve().parents[1] / "interop"))
from server import Server


def main():
    rng = np.random.default_rng(0)
    print_machine()
    print_head("256 MiB, cast to float16", "ms", "baseline", "its ms", "ratio", "goal")
    for count in (1, 64, 4096):
        tensors = {f"w{i}": rng.random((64 << 20) // count, np.float32) for i in range(count)}
        data = safetensors.numpy.save(tensors)
        with Server(lambda request, data=data: request.ranged(data), 0.05, 25e6) as server:
            url = f"{server.url}/m.safetensors"
            command = f"ulimit -d 262144; tensorctl -q convert {url} --dtype f16 -o out.safetensors"
            times = compare(command, "out.safetensors", f"curl -s {url} -o copy", "copy", 1)
        written = safetensors.numpy.load_file("out.safetensors")
        require(all((written[n] == t.astype("f2")).all() for n, t in tensors.items()), command)
        print_ratio(f"in {count} tensors" if count > 1 else "one tensor", "`curl`", times, 0.3)


if __name__ == "__main__":
    main()
