"""A thousand SQL steps in chains of ten, checked and built with no caches."""

from steps import Steps


def measure(bench):
    count = bench.sized(1000)
    steps = Steps(bench, count)
    bench.race(f"Check {count:,} SQL steps", steps.checking())
    bench.race(f"Build {count:,} SQL steps", steps.building())
