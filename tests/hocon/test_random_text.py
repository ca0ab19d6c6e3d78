import random

from millpond import hocon
from millpond.diagnostics import ProjectError, Source

KEYS = ["a", "b", "a.b", "a.0", "b.a", "a.b.a"]


def definition(rng, depth=0):
    def part():
        choices = ["1", "x", "null", '"\\n"', f"${{{rng.choice(KEYS)}}}", f"${{?{rng.choice(KEYS)}}}"]
        if depth < 2 and rng.random() < 0.4:
            return rng.choice([f"[{rng.choice(choices)}]", f"{{{definition(rng, depth + 1)}}}"])
        return rng.choice(choices)

    return f"{rng.choice(KEYS)} {rng.choice(['=', '=', '+='])} {' '.join(part() for _ in range(rng.choice([1, 1, 2])))}"


def outcome(*texts):
    try:
        return hocon.to_python(hocon.resolve([hocon.parse(Source("a.conf", text)) for text in texts], env={}))
    except ProjectError as error:
        assert all(found.line for found in error.diagnostics)
        return None


def test_splitting_a_file_changes_nothing():
    rng = random.Random(1)
    loaded = 0
    for _ in range(1500):
        lines = [definition(rng) for _ in range(rng.randint(1, 5))]
        whole = outcome("\n".join(lines))
        assert whole == outcome(*lines), lines
        loaded += whole is not None
    assert loaded > 300


def test_damaged_text_loads_or_gets_an_error_with_a_line():
    rng = random.Random(2)
    outcomes = set()
    for _ in range(1500):
        text = definition(rng)
        at = rng.randrange(len(text))
        outcomes.add(outcome(text[:at] + rng.choice('"{}[]$\\.,\n#') + text[at + rng.randint(0, 2) :]) is None)
    assert outcomes == {True, False}
