"""A thousand SQL steps that are built, after an edit to one of them."""

from steps import Steps


def measure(bench):
    count = bench.sized(1000)
    bench.race(f"Edit one of {count:,} built steps", Steps(bench, count).after_an_edit())
