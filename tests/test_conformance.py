"""Every conformance case behaves under pijit as it does plainly."""

import re
from pathlib import Path

import pytest

from pijit import pijit
from tests.compare import observe, observed_differences

CASES = [
    pytest.param(path, name, id=f"{path.stem}.{name.removeprefix('case_')}")
    for path in sorted(Path(__file__).with_name("conformance").glob("*.py"))
    for name in re.findall(r"^def (case_\w+)", path.read_text("utf-8"), re.MULTILINE)
]


def test_every_case_is_found():
    assert len(CASES) == 96


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
@pytest.mark.parametrize(("path", "name"), CASES)
def test_case(path, name, backend):
    want = observe(path, name, lambda function: function)
    assert not isinstance(want.result, Exception), f"the plain run raised {want.result!r}"
    got = observe(path, name, pijit(backend=backend))
    if isinstance(got.result, Exception):
        raise got.result
    found = observed_differences(want, got)
    assert not found, "\n".join(found)
