"""Generated loop programs do the same plainly and on each target."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pijit import pijit, stats
from tests.loop_programs import Writer, disagreements
from tests.support import BACKENDS

EXAMPLES = 25
programs = st.randoms(use_true_random=True).map(lambda random: Writer(random).program())


def test_generated_programs_agree():
    ran_natively = []

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(programs)
    def agree(source):
        before = stats().native_calls
        for backend in BACKENDS:
            found = disagreements(source, pijit(backend=backend))
            assert not found, "\n".join([backend, source, *found])
        ran_natively.append(stats().native_calls > before)

    agree()
    assert sum(ran_natively) >= 0.9 * len(ran_natively)
