"""Which tests run. A seed ranks each by its name, so no choice depends on another."""

import itertools
import random
import re

# They fetch data, read URLs or start servers.
NETWORK = re.compile(
    r"numpy/lib/tests/test__datasource|scipy/datasets|sklearn/utils/_repr_html/tests/test_js"
    r"|sklearn/datasets/tests/test_(?!samples_generator)"
)
LEFT_OUT = ("slow", "xslow", "network", "skip", "xfail")  # marks


def name_of(item):
    _, is_installed, path = item.path.with_suffix("").as_posix().rpartition("-packages/")
    module = path.replace("/", ".") if is_installed else item.module.__name__
    return f"{module}::{item.nodeid.partition('::')[2]}"


def function_of(name):
    return name.partition("[")[0]


def _rank(seed, name):
    return random.Random(f"{seed} {name}").random()


def skips_file(path, options):
    name = path.as_posix().rpartition("-packages/")[2]
    is_unlucky = path.name.startswith("test_") and _rank(options.seed, name) >= options.files
    return is_unlucky or bool(NETWORK.match(name))


def _is_wanted(item):
    fetches = any("fetch" in fixture for fixture in item.fixturenames)
    return not (fetches or any(map(item.get_closest_marker, LEFT_OUT)))


def sample(items, options):
    """A share of the test functions, and a few parameter sets of each, in their own order."""
    kept = []
    for function, group in itertools.groupby(items, lambda item: function_of(name_of(item))):
        if _rank(options.seed, function) < options.share:
            wanted = list(filter(_is_wanted, group))
            count = min(options.sample or len(wanted), len(wanted))
            chosen = random.Random(f"{options.seed} {function}").sample(range(len(wanted)), count)
            kept += [wanted[index] for index in sorted(chosen)]
    return kept
