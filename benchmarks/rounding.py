"""How far half precision lies from fp32 in the hardware trial, which must not take it for a fault.

python -m benchmarks.rounding [--device cuda] [--precision fp16]
"""

import argparse

from runtime.hardware.plan import BF16, CUDNN, FP16, Plan
from train.engines.registry import ENGINES
from train.loop.compute import Compute
from train.planning.trial import dry_run_on, errors_of

_NETWORKS = (("compact", None), ("full", "narrow"), ("full", "v2"), ("full", "v1"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=[BF16, FP16], default=BF16)
    given = parser.parse_args()
    plan = Plan(device=given.device, backend=CUDNN, precision=given.precision)
    for engine, preset in _NETWORKS:
        for rate in (32_000, 40_000, 48_000):
            shape = ENGINES[engine].size(preset, rate)
            reference = dry_run_on(shape, Compute.of(Plan()))
            audio, gradient = errors_of(dry_run_on(shape, Compute.of(plan)), reference)
            print(f"{preset or engine} at {rate} Hz: audio {audio:.3f}, gradient {gradient:.2f}")


if __name__ == "__main__":
    main()
