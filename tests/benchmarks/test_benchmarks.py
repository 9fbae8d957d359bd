"""The logic of the benchmark harness. Nothing here depends on how long anything takes."""

import ast
import contextlib
import inspect
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import (
    chart,
    check,
    cli,
    decorated,
    memory,
    report,
    scaling,
    targets,
    timing,
    whole_programs,
    worker,
)
from benchmarks.check import Outcome, first_difference
from benchmarks.kernel import (
    FIXED,
    LARGE,
    SMALL,
    TINY,
    Case,
    Updated,
    Work,
    array_kernel,
    kernel,
    uniform,
)
from benchmarks.kernels import all_cases, all_kernels
from benchmarks.launch import ROOT, Crew
from benchmarks.limits import Limits, measure_limits
from benchmarks.measurement import Measurement
from benchmarks.reference import Reference
from benchmarks.results import Results
from benchmarks.runners import RUNNERS, Runner
from benchmarks.summary import summarise_kernel, summarise_suites
from pijit import explain, pijit, stats

BRIEFLY = 0.001
KERNELS = {k.name: k for k in all_kernels()}
LIMITS = Limits(bytes_per_second=100.0, double_flops_per_second=10.0, single_flops_per_second=20.0)
# These are calls of BLAS and nothing else, so their graphs need no machine code.
ONLY_PRODUCTS = {"both_sided_products", "change_of_basis"}


@array_kernel(uniform, (100, 200, 400), lambda n: Work(n / 4, n / 100))
def double_in_place(x):
    x *= 2
    return x + 1


DOUBLING = Case(double_in_place, TINY)


class Substitute(Runner):
    """Runs the given function in place of the kernel's."""

    def __init__(self, function):
        self.function = function

    def compile(self, kernel):
        return self.function


@pytest.fixture
def measure(tmp_path):
    """Measures a function in this process, as if it were the kernel that doubles."""
    reference = Reference(tmp_path)
    reference.compute(DOUBLING)
    return lambda f: worker.measure(DOUBLING, reference, Substitute(f), BRIEFLY, cold=True)


def launch(case, runner, seconds=BRIEFLY, timeout=60):
    with contextlib.closing(Crew(seconds, timeout)) as crew:
        return dict(crew.measure(case, [runner]))[runner.name]


def ok(steady, first_call=1.0, **fields):
    return Measurement("ok", first_call_seconds=first_call, steady_seconds=steady, **fields)


def test_kernels_have_distinct_names_and_growing_sizes():
    kernels = all_kernels()
    assert len({k.name for k in kernels}) == len(kernels)
    for k in kernels:
        assert list(k.extents.values()) == sorted(set(k.extents.values())), k.name


@pytest.mark.parametrize("k", all_kernels(), ids=lambda k: k.name)
def test_pijit_compiles_every_kernel_whole_and_gives_numpys_answer(k):
    case = Case(k, next(iter(k.extents)))
    jitted, plain_arguments, arguments = pijit(k.function), case.inputs(), case.inputs()
    want = Outcome(k.function(*plain_arguments), plain_arguments)
    calls_before = stats().native_calls
    assert first_difference(want, Outcome(jitted(*arguments), arguments)) is None
    assert stats().native_calls > calls_before or k.name in ONLY_PRODUCTS
    report = explain(jitted, *case.inputs())
    assert report.graphs and not report.breaks, report


@pytest.mark.parametrize("k", [k for k in all_kernels() if k.count_work], ids=lambda k: k.name)
def test_an_array_kernel_declares_what_it_updates_and_its_precision(k):
    case = Case(k, TINY)
    arguments = case.inputs()
    k.function(*arguments)
    changed = [not np.array_equal(*pair) for pair in zip(case.inputs(), arguments, strict=True)]
    parameters = inspect.signature(k.function).parameters.values()
    assert changed == [parameter.annotation is Updated for parameter in parameters]
    assert (case.work.precision == 32) == (arguments[0].dtype == np.float32)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("benchmarks/peers/**/*.py")), ids=lambda p: p.stem
)
def test_every_version_for_a_peer_is_named_after_a_kernel_or_used_by_one(path):
    """A misspelt version would silently leave the peer with the plain source."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    assert defined - used <= {k.name for k in all_kernels()}


@pytest.mark.parametrize(
    "got",
    [
        np.array([1.0, 2.000001]),
        np.array([1.0, np.nan]),
        np.array([1.0, 2.0], np.float32),
        np.array([[1.0, 2.0]]),
        None,
    ],
)
def test_wrong_values_dtypes_and_shapes_differ(got):
    assert first_difference(Outcome(np.array([1.0, 2.0]), ()), Outcome(got, ()))


@pytest.mark.parametrize("index", [0, check.BLOCK, 3 * check.BLOCK])
def test_one_wrong_element_of_a_long_array_is_found(index):
    want = np.ones(3 * check.BLOCK + 1)
    got = want + 1e-15
    got[index] = 2.0
    found = first_difference(Outcome(want, ()), Outcome(got, ()))
    assert found == f"result: element {index}, 1.0, became 2.0"


@pytest.mark.parametrize("got", [[1 + 2**-52, 0.0], [1.0, -0.0]])
def test_exact_answers_differ_in_no_bit(got):
    want, got = Outcome(np.array([1.0, 0.0]), ()), Outcome(np.array(got), ())
    assert first_difference(want, got, is_exact=True) and not first_difference(want, got)
    assert not first_difference(got, got, is_exact=True)


def test_floats_may_round_differently_but_integers_may_not():
    floats = np.array([1.0, 0.0, np.nan, np.inf])
    assert first_difference(Outcome(floats, ()), Outcome(floats + 1e-15, ())) is None
    assert first_difference(Outcome(2**60, ()), Outcome(2**60 + 1, ()))


@pytest.mark.parametrize(
    ("function", "blamed"),
    [
        (lambda x: np.multiply(x, 2, out=x) + 2, "first call: result"),
        (lambda x: x * 2 + 1, "first call: arguments[0]"),
    ],
)
def test_a_wrong_result_or_argument_is_caught(function, blamed, measure):
    measurement = measure(function)
    assert measurement.status == "wrong"
    assert measurement.detail.startswith(blamed)
    assert measurement.steady_seconds is None


def test_a_result_that_goes_wrong_after_the_first_call_is_caught(measure):
    errors = iter([0.0])
    measurement = measure(lambda x: double_in_place.function(x) + next(errors, 1.0))
    assert measurement.detail.startswith("steady call: result")


def test_every_call_sees_the_original_inputs(measure):
    seen = set()

    def spy(x):
        seen.add(x.tobytes())
        return double_in_place.function(x)

    assert measure(spy).status == "ok"
    assert len(seen) == 1


def test_the_steady_figure_ignores_outliers_on_both_sides():
    assert timing.lower_quartile([9.0, 0.1, 1.0, 1.0, 50.0]) == 1.0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_extra_memory_counts_temporaries_whether_freed_or_pooled():
    x = np.ones(5_000_000)
    pool = np.ones_like(x)

    def extra_arrays(function):
        function(x)
        _, extra = memory.call_with_extra_bytes(function, (x,))
        if extra is None:
            pytest.skip("this kernel has no clear_refs")
        return round(extra / x.nbytes)

    assert extra_arrays(lambda x: x + 1) == 0
    assert extra_arrays(lambda x: np.sqrt(x + 1)) == 1
    assert extra_arrays(lambda x: np.sqrt(np.add(x, 1, out=pool))) == 1


def test_ratios_and_suite_figures():
    first = {"numpy": ok(8.0), "pijit": ok(1.0, 0.1), "numba": ok(2.0), "jax": ok(0.5)}
    second = {"numpy": ok(2.0), "pijit": ok(1.0, 0.3, native_calls=1), "numba": ok(8.0)}
    third = {"numpy": ok(1.0), "pijit": Measurement("wrong"), "numba": ok(1.0)}
    kernels = [summarise_kernel(DOUBLING, runners, LIMITS) for runners in (first, second, third)]
    assert (kernels[0].best_peer, kernels[0].over_best_peer) == ("jax", 0.5)
    assert kernels[2].over_numpy is None
    (suite,) = summarise_suites(kernels)
    assert (suite.kernels, suite.measured, suite.native) == (3, 2, 1)
    assert suite.geomean_over_numpy == pytest.approx(4.0)
    assert suite.worst_over_numba == 2.0
    assert suite.median_first_call_share_of_numba == pytest.approx(0.2)
    assert suite.median_first_call_share_of_jax == pytest.approx(0.1)
    assert suite.worst_over_numpy == 2.0
    assert suite.worst_share_of_bandwidth == 0.25


def test_extra_memory_is_counted_only_beyond_numpys():
    def beyond(numpy, pijit):
        runners = {"numpy": ok(1.0, extra_bytes=numpy), "pijit": ok(1.0, extra_bytes=pijit)}
        return summarise_kernel(DOUBLING, runners, None).extra_bytes_beyond_numpy

    assert (beyond(0, 5), beyond(7, 5), beyond(None, 5)) == (5, 0, None)


def test_the_scarcer_resource_sets_the_limit():
    assert LIMITS.least_time(Work(150, 20)) == (2.0, "flops")
    assert LIMITS.least_time(Work(150, 20, precision=32)) == (1.5, "memory")


def test_the_chart_places_each_speed_on_a_logarithmic_axis():
    right = {"numpy": ok(4.0), "pijit": ok(1.0), "jax": ok(8.0), "numba": ok(9.0)}
    wrong = {**right, "pijit": Measurement("wrong")}
    results = [
        summarise_kernel(Case(double_in_place, size), runners, LIMITS)
        for size, runners in ((SMALL, right), (LARGE, wrong))
    ]
    picture = ElementTree.fromstring(chart.draw(results, "<A & B>"))
    texts = [(text.text, text.get("x")) for text in picture.findall("{*}text")]
    ticks = dict(reversed(texts))
    dots = [(dot.get("class"), dot.get("cx")) for dot in picture.findall("{*}circle")]
    assert dots[2:] == [("peer", ticks["1/2"]), ("pijit", ticks["4x"])]
    assert float(ticks["2x"]) == pytest.approx(
        (float(ticks["1x"]) + float(ticks["4x"])) / 2, abs=0.1
    )
    assert {"Speed over NumPy (<A & B>)", "no result"} <= ticks.keys()


def test_a_worker_that_fails_is_reported_with_its_error():
    measurement = launch(Case(kernel(lambda rng: (1.0,))(ok), FIXED), RUNNERS["numpy"])
    assert measurement.status == "failed"
    assert "AttributeError" in measurement.detail


def test_a_worker_that_overruns_is_stopped():
    measurement = launch(DOUBLING, RUNNERS["numpy"], seconds=600, timeout=0.05)
    assert measurement.status == "timeout"


@pytest.mark.parametrize(
    ("lifetime", "timed"), [("case", [True, True, True]), ("kernel", [True, False, True])]
)
def test_only_a_new_process_times_a_first_call(lifetime, timed, monkeypatch):
    numpy = RUNNERS["numpy"]
    monkeypatch.setattr(numpy, "lifetime", lifetime)
    cases = DOUBLING, Case(double_in_place, SMALL), Case(KERNELS["gelu"], TINY)
    with contextlib.closing(Crew(BRIEFLY, 60)) as crew:
        found = [measurement for case in cases for _, measurement in crew.measure(case, [numpy])]
    assert all(measurement.status == "ok" for measurement in found)
    assert [measurement.first_call_seconds is not None for measurement in found] == timed


def test_a_real_run_is_saved_and_reported_with_a_limit_and_a_chart(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cli, "measure_limits", lambda: measure_limits(4096, 32))
    saved, picture = tmp_path / "results.json", tmp_path / "chart.svg"
    options = [
        "-k",
        "gelu",
        "--size=tiny",
        "--runners=numpy,pijit,pijit-exact",
        f"--seconds={BRIEFLY}",
    ]
    assert cli.main([*options, "--json", str(saved)]) == 0
    assert re.search(r"\ngelu .*x .*\d% +(memory|flops)", capsys.readouterr().out)
    (result,) = Results.read(saved).kernels(all_cases())
    assert (result.runners["pijit"].graph_breaks, result.runners["pijit"].native_calls) == (0, 1)
    assert result.exact_over_numpy and result.exact_share
    report.main([str(saved), "--chart", str(picture)])
    assert re.search(r"\| gelu \|.*x \|.*\d% \| (memory|flops) \|", capsys.readouterr().out)
    assert ">gelu<" in picture.read_text()


@pytest.fixture
def pretend_run(tmp_path, monkeypatch):
    """Runs the two overhead kernels with these times, and gives all that the file then holds."""
    saved = tmp_path / "saved"
    monkeypatch.setattr(cli, "byte_compile_pijit", lambda: None)

    def run(times, *options):
        left = iter(times)

        def pretend(crew, case, runners):
            for runner in runners:
                if (seconds := next(left, None)) is None:
                    raise KeyboardInterrupt
                yield runner.name, ok(seconds)

        monkeypatch.setattr(Crew, "measure", pretend)
        with contextlib.suppress(KeyboardInterrupt):
            cli.main(["--group=overhead", "--runners=numpy,pijit", f"--json={saved}", *options])
        cases = Results.read(saved).measurements.values()
        return [measurement.steady_seconds for case in cases for measurement in case.values()]

    return run


def test_a_later_run_replaces_only_what_it_measured(pretend_run):
    assert pretend_run([1, 2, 3, 4]) == [1, 2, 3, 4]
    assert pretend_run([5, 6], "-k", "ten", "--runners=pijit") == [1, 2, 3, 5]


def test_an_interrupted_run_is_resumed_where_it_stopped(pretend_run):
    assert pretend_run([1, 2, 3]) == [1, 2, 3]
    assert pretend_run([4, 5, 6, 7], "--resume") == [1, 2, 3, 4]


def test_results_of_another_machine_are_not_extended(tmp_path, capsys):
    results = Results(tmp_path / "saved")
    results.machine = "an abacus"
    results.save()
    with pytest.raises(SystemExit):
        cli.main(["--json", str(results.path)])
    assert "was measured on an abacus" in capsys.readouterr().err


def test_targets_count_and_name_the_kernels_that_miss_them():
    def summary(name, size, numpy, jax, peak):
        runners = {
            "numpy": ok(numpy, peak_bytes=10**8),
            "pijit": ok(1.0, 0.5, peak_bytes=peak * 10**6),
            "jax": ok(jax, 2.0),
            "torch": Measurement("timeout" if name == "softmax" else "unsupported"),
        }
        return summarise_kernel(Case(KERNELS[name], size), runners, None)

    kernels = [
        summary("gelu", LARGE, numpy=0.5, jax=0.7, peak=190),
        summary("softmax", LARGE, numpy=32.0, jax=0.1, peak=152),
        summary("ten_operations", FIXED, numpy=0.1, jax=0.1, peak=150),
    ]
    growth = {"gelu": 13.0, "softmax": 9.0}
    figures = {title: large for title, _, large in targets.rows(kernels, growth)}
    assert figures["Over NumPy, geomean"] == "4.00x"
    assert figures["Below 0.95x NumPy"] == "1 of 2"
    assert figures["First call over JAX's, median"] == "25%"
    assert figures["Time on ten times the data, median"] == "11.0x"
    assert list(targets.misses(kernels, growth)) == [
        "Below 0.95x NumPy, large: `gelu` 0.50x.",
        "Below 0.8x the best peer, large: `softmax` 0.10x, `gelu` 0.70x.",
        "Peak memory above NumPy's by more than the fixed cost of 50 MB, large: `gelu` 90 MB.",
        "Time on ten times the data above 12x: `gelu` 13.0x.",
        "No figure: torch on `softmax` (large, timeout).",
    ]


@pytest.mark.parametrize("text", ["", "[]", "{}"])
def test_a_report_refuses_other_files(text, tmp_path, capsys):
    (tmp_path / "saved").write_text(text)
    with pytest.raises(SystemExit):
        report.main([str(tmp_path / "saved")])
    assert "cannot read" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["five_operations", "heat_2d"])
def test_scaling_finds_the_extent_of_a_size_of_input(name):
    k = KERNELS[name]
    inputs = k.make_inputs(np.random.default_rng(0), scaling.extent_for(k, 1e6))
    assert sum(getattr(a, "nbytes", 0) for a in inputs) == pytest.approx(1e6, rel=0.02)


def test_scaling_leaves_out_work_that_outgrows_its_data():
    names = ["five_operations", "gravity", "knapsack", "scaled_product", "crc32"]
    assert [name for name in names if scaling.streams(KERNELS[name])] == ["five_operations"]


@pytest.mark.parametrize("status", ["wrong", "failed", "timeout"])
@pytest.mark.parametrize(("culprit", "exit_status"), [("pijit", 1), ("numpy", 0)])
def test_only_pijit_decides_the_exit_status(status, culprit, exit_status, monkeypatch, capsys):
    def pretend(crew, case, runners):
        failure = Measurement(status, "the reason")
        return [(r.name, failure if r.name == culprit else ok(1.0)) for r in runners]

    monkeypatch.setattr(Crew, "measure", pretend)
    monkeypatch.setattr(cli, "byte_compile_pijit", lambda: None)
    assert cli.main(["-k", "ten_operations", "--runners", "numpy,pijit"]) == exit_status
    shown = capsys.readouterr().out
    assert status.upper() in shown
    assert "the reason" in shown


def test_words_and_groups_select_kernels(capsys):
    assert cli.main(["--list", "--group", "scalar", "-k", "nbody", "-k", "crc"]) == 0
    assert capsys.readouterr().out.split() == ["scalar", "crc32", "scalar", "nbody_pairs"]
    assert cli.main(["--list", "-k", "gelu"]) == 0
    assert re.findall(r"gelu, (\w+)", capsys.readouterr().out) == ["small", "large"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--runners", "numpy,fortran"], "not one of numpy, pijit, pijit-exact, numba"),
        (["--group", "nothing"], "stencils"),
        (["-k", "nothing"], "no kernel"),
        (["--timeout", "0"], "positive"),
        (["--seconds", "soon"], "positive"),
        (["--resume"], "needs --json"),
        (["--json", "no/such/folder/results.json"], "cannot write"),
    ],
)
def test_bad_options_are_refused(options, complaint, capsys):
    with pytest.raises(SystemExit) as refusal:
        cli.main(options)
    assert refusal.value.code == 2
    assert complaint in capsys.readouterr().err


def test_every_program_is_listed_with_functions_that_it_defines():
    scripts = {path.stem: path for path in whole_programs.FOLDER.glob("*.py")}
    assert scripts.keys() == whole_programs.HOT_FUNCTIONS.keys()
    for name, functions in whole_programs.HOT_FUNCTIONS.items():
        decorated.decorate(tree := ast.parse(scripts[name].read_bytes()), functions)
        assert ast.unparse(tree).count(f"@{decorated.DECORATOR}") == len(functions)
    with pytest.raises(LookupError, match="no function absent"):
        decorated.decorate(tree, ["absent"])


@pytest.fixture
def run_program(tmp_path, monkeypatch, capsys):
    def run(source, *options):
        (tmp_path / "tiny.py").write_text(source)
        monkeypatch.setattr(whole_programs, "FOLDER", tmp_path)
        monkeypatch.setattr(whole_programs, "HOT_FUNCTIONS", {"tiny": ["hot"]})
        monkeypatch.setattr(whole_programs, "byte_compile_pijit", lambda: None)
        return whole_programs.main(["--repeats=1", *options]), capsys.readouterr().out

    return run


def test_a_decorated_program_is_reported_with_its_breaks(run_program):
    source = "def hot():\n    for i in range(9): pass\n    print(i)\nhot()"
    status, table = run_program(source, "--decorated")
    assert status == 0
    assert re.search(r"tiny .*x .*x +(?!0.00)[\d.]+ s\n    break at tiny.py:3: .*print", table)
    assert "geomean of 1" in table


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        ("import os; print(os.getpid())", [], "the output differs"),
        ("1 / 0", [], "ZeroDivisionError"),
        ("while True: pass", ["--timeout=0.1"], "no result after 0.1 s"),
    ],
)
def test_a_program_that_goes_wrong_has_no_figures(run_program, source, options, complaint):
    status, table = run_program(source, *options)
    assert (status, "geomean" in table) == (1, False)
    assert complaint in table


def test_an_unedited_program_is_reported_with_both_caches(run_program):
    status, table = run_program("print(1)")
    assert status == 0
    assert re.search(r"tiny +[\d.]+ s +[\d.]+x +[\d.]+x +[-+]\d+ MB\ngeomean of 1", table)
