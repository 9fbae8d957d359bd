"""Whole programs give NumPy's bits unless they are told not to. Decorated functions need not."""

import pytest

from pijit.options import Environment, Options
from tests.processes import run_python

# It is chaotic, so one wrong bit shows. It goes on until it has long run compiled.
ROTORS = """
import sys, numpy as np, pijit

def kicked(steps):
    angle, momentum = np.random.default_rng(0).uniform(0, 6, (2, 64))
    for _ in range(steps):
        momentum = (momentum + 1.5 * np.sin(angle) + angle.sum() / 1000) % 6
        angle = (angle + np.exp(momentum / 3)) % 6
    return angle.tobytes()

plain = kicked(3000)
if sys.argv[1:]:
    pijit.load_ipython_extension(None)
while pijit.stats().native_calls < 2:
    again = kicked(3000)
print(again == plain)
"""


@pytest.mark.parametrize("command", [("-m", "pijit", "run", "rotors.py"), ("rotors.py", "load")])
def test_a_seeded_simulation_repeats(command, tmp_path):
    (tmp_path / "rotors.py").write_text(ROTORS)
    done = run_python(*command, cwd=tmp_path, PIJIT_STRICT="1")
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.parametrize(
    ("setting", "programs", "functions"),
    [("", True, False), ("0", False, False), ("1", True, True)],
)
def test_what_the_variable_chooses(setting, programs, functions, monkeypatch):
    monkeypatch.setenv("PIJIT_EXACT", setting)
    assert Options.of_whole_programs(Environment.read()).exact is programs
    assert Options.of({}, Environment.read()).exact is functions
