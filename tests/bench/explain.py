"""diff --explain on 64 MiB, beside a plain diff of the same pair."""

import numpy as np
from harness import compare, print_head, print_machine, print_ratio


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4, 64, 256, 256), np.float32)
    np.save("reference.npy", x)
    noisy = x.astype(np.float16).astype(np.float32)
    print_machine()
    print_head("fault", "ms", "baseline", "its ms", "ratio", "goal")
    for label, dump, found in [
        ("NHWC for NCHW", noisy.transpose(0, 2, 3, 1), '"layout"'),
        ("reversed channels", noisy[:, ::-1], '"reversed"'),
        ("a scale and an offset", noisy * 3 + 1, '"affine"'),
        ("unrelated data", rng.standard_normal(x.shape, np.float32), '"explanation":null'),
    ]:
        np.ascontiguousarray(dump).tofile("dump.raw")
        plain = "tensorctl diff dump.raw reference.npy --json"
        explained = f"({plain} --explain || true) | grep -q '{found}'"
        print_ratio(label, "`diff`", compare(explained, None, f"! {plain} >/dev/null", None, 15), 5)


if __name__ == "__main__":
    main()
