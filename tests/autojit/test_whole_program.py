"""PIJIT=1 and the `pijit` command, in processes of their own.

A program here repeats its work until pijit has run some of it natively, so nothing is timed.
"""

import re
import shutil
import signal
import textwrap
import threading
import time
import types

import numpy as np
import pytest

from pijit.autojit import choice, profile_cache
from pijit.autojit.choice import Probe, hottest
from pijit.autojit.iterators import iterations_left
from pijit.autojit.planner import Planner
from pijit.autojit.regions import Atlas
from pijit.options import Environment
from tests.hot import regions_of
from tests.processes import ROOT, run_python

PRELUDE = """\
import sys, time
import numpy as np
import pijit

def attempts():
    before, deadline = pijit.stats().native_calls, time.monotonic() + 45
    while pijit.stats().native_calls == before:
        assert time.monotonic() < deadline, "nothing was compiled"
        yield
"""
RELAX = """
def relax(x, passes):
    for i in range(passes):
        x = x * 0.5 + i
    return x
"""


@pytest.fixture
def write(tmp_path):
    def write(name, *sources):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(map(textwrap.dedent, sources)))
        return path

    return write


def run(*arguments, **settings):
    return run_python("-m", "pijit", "run", *arguments, PIJIT_STRICT="1", **settings)


def row_of(done, what):
    """The cells of a row of the report, and the notes under it."""
    found = re.search(rf"^(\S+ +{re.escape(what)}  .*)\n((?:    .*\n)*)", done.stderr, re.M)
    assert found, done.stderr
    return re.split("  +", found[1]), found[2]


def test_a_running_loop_is_compiled_and_reported(write, tmp_path):
    main = """
        def main():
            x, step = np.ones(9), 0
            waiting = attempts()
            while step % 50_000 or next(waiting, True) is None:
                x = x * 0.5 + 1
                step += 1
            print(x[0])
        main()
    """
    done = run("--report", write("script.py", PRELUDE, main).name, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "2.0\n"), done.stderr
    (where, _, state, *times), notes = row_of(done, "loop in main")
    assert where in ("script.py:14", "script.py:15") and state == "partly compiled"
    assert all(re.fullmatch(r"\d+\.\d+ s", cell) for cell in times)
    assert "script.py:14: " in notes


def test_a_second_run_goes_straight_to_the_final_version(write, tmp_path):
    main = """
        @pijit.disable
        def sweep():
            for size in (40, 41, 42):
                for _ in attempts():
                    relax(np.ones(size), 9)
        sweep()
        print(pijit.stats().kernels_compiled)
    """
    script = write("script.py", PRELUDE, RELAX, main)
    variables = {"PIJIT_CACHE_DIR": str(tmp_path / "cache"), "PIJIT_LOG": "recompiles"}
    first, second = (run(script, **variables) for _ in range(2))
    assert "no longer holds that x is" in first.stderr and first.stdout != "0\n"
    assert (second.stdout, second.stderr) == ("0\n", "")


def test_a_failure_is_remembered_until_a_file_is_edited(write, tmp_path, monkeypatch):
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path))
    (entry, loop, _), source = regions_of(nested.__code__), write("helper.py", "one")
    entry.period = loop.seconds = 3.0
    profile_cache.note_success(entry)
    profile_cache.note_failure(loop, "a reason", [str(source)])
    moved = regions_of(nested.__code__.replace(co_firstlineno=1))
    assert profile_cache.entry_of(moved[0]) == profile_cache.ProfileEntry(3.0)
    assert profile_cache.entry_of(moved[1])[1:3] == ("a reason", 30.0)
    assert not profile_cache.entry_of(
        regions_of(nested.__code__.replace(co_filename="\udc80.py"))[0]
    )
    source.write_text("another")
    assert not profile_cache.entry_of(loop) and profile_cache.entry_of(entry)


def test_functions_of_the_users_modules_are_found_in_any_thread(write):
    write("helpers.py", RELAX)
    main = """
        import threading, helpers
        def work():
            print(set(float(helpers.relax(np.ones(9), 2000)[0]) for _ in attempts()))
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
        print(len(threading.enumerate()))
    """
    done = run("--report", write("script.py", PRELUDE, main))
    assert done.stdout == "{3996.0}\n1\n", done.stderr
    assert row_of(done, "relax")[0][2] == "compiled"


def test_installed_packages_and_text_are_left_alone_unless_included(write, tmp_path):
    write("site-packages/library/core.py", RELAX)
    main = f"""
        sys.path.append({str(tmp_path / "site-packages")!r})
        from library.core import relax
        def shout(text):
            while time.process_time() < end:
                text = text.swapcase()
        if len(sys.argv) > 1:
            list(relax(np.ones(9), 2000) for _ in attempts())  # a generator is never chosen
        else:
            relax(np.ones(9), 200_000)
            end = time.process_time() + 0.3
            shout("quiet")
            print("bytecode" in sys.modules)
    """
    script = write("script.py", PRELUDE, main)
    done = run("--report", script)
    assert done.stdout == "False\n" and "relax" not in done.stderr
    assert "the installed package library (PIJIT_INCLUDE=library " in done.stderr
    cells, notes = row_of(done, "loop in shout")
    assert cells[2] == "not compiled" and "text" in notes
    done = run("--report", script, "wait", PIJIT_INCLUDE="library")
    assert done.returncode == 0 and re.search(r"core.py:\d+ .*relax  +compiled", done.stderr)


def test_the_summary_of_a_decorated_function_names_the_failed_guard(write):
    main = """
        relax = pijit(relax)
        relax(np.ones(9), 5), relax(np.ones(9, "f4"), 5)
    """
    done = run_python(write("script.py", PRELUDE, RELAX, main), PIJIT_LOG="summary")
    cells, notes = row_of(done, "relax")
    assert cells[2] == "compiled"
    assert "no longer held that x is a contiguous float64[9] array" in notes


INTROSPECTION = """
    import atexit, sys, __main__
    atexit.register(print, "at exit")
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sorted(globals()), type(__loader__), type(__builtins__), vars(__main__) is globals())
    def fail():
        exec(sys.argv[1])
    fail()
"""


@pytest.mark.parametrize(
    ("program", "ending"),
    [
        (["folder/script.py"], "1 / 0"),
        (["folder/script.py"], "sys.exit(7)"),
        (["folder/script.py"], "raise KeyboardInterrupt"),
        (["-m", "folder.script"], "1 / 0"),
        (["folder"], "sys.exit('a message')"),
        (["folder/broken.py"], ""),
        (["-m", "absent"], ""),
    ],
)
def test_a_program_runs_as_python_would_run_it(write, tmp_path, program, ending):
    write("folder/script.py", INTROSPECTION)
    write("folder/__main__.py", INTROSPECTION)
    write("folder/broken.py", "def (")
    arguments = *program, ending, "--report", "-m", "--", "-h"
    want, got = run_python(*arguments, cwd=tmp_path), run(*arguments, cwd=tmp_path)
    assert want.returncode in (1, 7, -signal.SIGINT)
    assert (got.returncode, got.stdout, got.stderr) == (want.returncode, want.stdout, want.stderr)


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["run"], {}, "required: SCRIPT"),
        (["run", "absent.py"], {}, "cannot open 'absent.py'"),
        (["run", __file__], {"PIJIT_INCLUDE": "a/b"}, "names of modules"),
        (["cache", "burn"], {}, "invalid choice"),
    ],
)
def test_a_wrong_command_gets_a_clear_error(arguments, variables, message):
    done = run_python("-m", "pijit", *arguments, **variables)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_the_cache_is_shown_and_cleared(write, tmp_path):
    variables = {"PIJIT_CACHE_DIR": str(tmp_path / "cache")}
    run_python(write("script.py", PRELUDE, RELAX, "pijit(relax)(np.ones(9), 5)"), **variables)
    info, cleared, after = (
        run_python("-m", "pijit", "cache", action, **variables).stdout
        for action in ("info", "clear", "info")
    )
    assert str(tmp_path / "cache") in info and "Entries: 4\n" in info
    assert "Removed 4 " in cleared and "Entries: 0\n" in after


@pytest.fixture
def installed(write, tmp_path):
    """Variables for a Python that reads pijit.pth as it starts."""
    write("site/sitecustomize.py", "import os, site; site.addsitedir(os.path.dirname(__file__))")
    shutil.copy(ROOT / "pijit.pth", tmp_path / "site")
    return {"PYTHONPATH": f"{ROOT}:{tmp_path / 'site'}", "PIJIT_STRICT": "1"}


def test_the_startup_file_loads_only_what_it_must(installed):
    modules = "import sys; print([m for m in ('pijit', 'numpy', 'bytecode') if m in sys.modules])"
    assert run_python("-c", modules, **installed).stdout == "[]\n"
    assert run_python("-c", modules, PIJIT="1", **installed).stdout == "['pijit']\n"
    done = run_python("-c", modules, PIJIT="1", PIJIT_LOG="all", **installed)
    assert (done.returncode, done.stdout) == (2, "") and "PIJIT_LOG cannot be 'all'" in done.stderr


def test_a_wrong_switch_or_a_missing_extra_stops_the_program(installed):
    done = run_python("-c", "print(1)", PIJIT="true", **installed)
    assert (done.returncode, done.stdout) == (2, "") and "PIJIT cannot be 'true'" in done.stderr
    without_packages = "-S", "-c", "import sitecustomize; print(1)"
    done = run_python(*without_packages, PIJIT="1", PIJIT_BACKEND="numba", **installed)
    assert (done.returncode, done.stdout) == (2, "") and "pijit[numba]" in done.stderr


def test_children_are_compiled_too_and_a_fork_gives_no_warning(write, installed):
    main = """
        import multiprocessing
        def work(passes):
            return {float(relax(np.ones(9), passes)[0]) for _ in attempts()}
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(work, (2000,)))
    """
    script = write("script.py", PRELUDE, RELAX, main)
    done = run_python("-W", "default", script, PIJIT="1", OPENBLAS_NUM_THREADS="1", **installed)
    assert (done.stdout, done.stderr) == ("{3996.0}\n{3996.0}\n", "")


def test_exit_does_not_wait_for_the_compiler(write):
    main = """
        from pijit.hook import compiling
        compiling.build = lambda *arguments: time.sleep(1000)
        def wait():
            while not pijit.autojit._planner.helper.is_working:
                yield
        for _ in wait():
            relax(np.ones(9), 2000)
        print("done")
    """
    done = run(write("script.py", PRELUDE, RELAX, main))
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


def test_a_bug_in_the_background_warns_or_else_ends_the_program(write):
    main = """
        sys.modules["bytecode"] = None
        while not pijit.stats().internal_errors or "PIJIT_STRICT" in __import__("os").environ:
            relax(np.ones(9), 2000)
        print(relax(np.ones(9), 2000)[0])
    """
    script = write("script.py", PRELUDE, RELAX, main)
    done = run_python("-m", "pijit", "run", script)
    assert (done.returncode, done.stdout) == (0, "3996.0\n")
    assert done.stderr.count("pijit failed to compile") == 1 and "Traceback" not in done.stderr
    done = run(script)
    assert done.returncode == 1 and "ModuleNotFoundError" in done.stderr


def test_ctrl_c_reaches_the_handler_around_a_borrowed_loop(write):
    main = """
        import os, signal, threading
        def interrupt():
            for _ in attempts():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        x, count = np.zeros(9), 0
        try:
            while True:
                x += 1
                count += 1
        except KeyboardInterrupt as error:
            print(x[0] - count in (0, 1), error.__traceback__.tb_next)
    """
    done = run(write("script.py", PRELUDE, main))
    assert (done.stdout, done.stderr) == ("True None\n", "")


def test_the_ipython_extension_starts_and_stops(write):
    main = """
        pijit.load_ipython_extension(None)
        exec(compile("for _ in attempts(): relax(np.ones(9), 2000)", "<cell>", "exec"))
        pijit.unload_ipython_extension(None)
        before = pijit.stats().native_calls
        relax(np.ones(9), 2000)
        print(pijit.stats().native_calls - before)
    """
    done = run_python(write("script.py", PRELUDE, RELAX, main), PIJIT_STRICT="1")
    assert (done.stdout, done.stderr) == ("0\n", "")


def nested(x):
    for _ in x:
        while x:
            pass


def regions():
    return regions_of(nested.__code__)[:3] + regions_of(nested.__code__)[:1]


def test_the_hottest_path_is_followed_inwards():
    entry, outer, inner, callee = regions()
    heat = {(entry, outer, inner, callee): 3.0, (entry, outer, inner): 4.0, (entry, outer): 1.0}
    assert hottest(heat | {(callee,): 5.0}) == {entry: 8.0, outer: 8.0, inner: 7.0, callee: 3.0}


@pytest.mark.parametrize(
    ("heat", "hits", "soon", "in_the_end"),
    [
        ([9, 9, 9, 9], [0, 0, 20, 20], 2, 2),  # a short function, in a long-running loop
        ([9, 9, 9, 9], [0, 9, 20, 20], 1, 1),  # the inner loop ends soon, so the outer one
        ([9, 9, 9, 1], [5, 20, 20, 20], 0, 0),  # the function is called again and again
        ([9, 9, 9, 9], [0, 5, 5, 5], 3, 3),  # calls are long, so their caller has nothing to add
        ([9, 9, 9, 6], [0, 0, 5, 5], 2, 2),  # but here it has work of its own
        ([9, 9, 7, 7], [0, 0, 0, 4], 3, 3),  # the loops take too long to come round
        ([9, 9, 2, 2], [0, 1, 9, 9], 1, 1),  # a slow loop, with little in any one part
        ([9, 9, 2, 2], [0, 0, 9, 9], None, 2),
        ([9, 9, 9, 9], [0, 0, 0, 0], None, None),
    ],
)
def test_a_probe_picks_the_level_at_which_to_enter(heat, hits, soon, in_the_end, monkeypatch):
    path = regions()
    probe = Probe(dict(zip(path, heat, strict=True)), lambda: None)
    for counter, count in zip(probe.traps().values(), hits, strict=True):
        for _ in range(count):
            counter.miss(())
    for seconds, chosen in ((0.0, None), (0.03, soon), (1.0, in_the_end)):
        monkeypatch.setattr(Probe, "seconds", seconds)
        assert probe.choice() is (None if chosen is None else path[chosen])


@pytest.mark.parametrize(
    ("array_seconds", "period", "is_chosen"), [(0, 1e-6, False), (1, 1e-6, True), (0, 1e-3, True)]
)
def test_brief_calls_are_caught_only_for_their_arrays(array_seconds, period, is_chosen):
    entry, planner = regions()[0], Planner(Environment.read())
    entry.seconds, entry.array_seconds, entry.period = 1.0, array_seconds, period
    probe = Probe({entry: 1.0}, lambda: None)
    probe.choice = lambda: entry
    planner._review(probe)
    assert (bool(entry.scout), entry.is_spent) == (is_chosen, not is_chosen)


def test_a_probe_ends_with_its_loops():
    entry, outer, inner = regions()[:3]
    probe = Probe({entry: 1.0, outer: 1.0, inner: 1.0}, lambda: None)
    for path in ((entry,), (entry, outer), (entry,)):
        probe.see(path, 0.6 * choice._SHORTEST)
        assert not probe.is_over
    probe.see((), 0.6 * choice._SHORTEST)
    assert probe.is_over and probe.choice() is None


@pytest.mark.parametrize(("inner_period", "is_bound"), [(0.01, True), (1e-5, False)])
def test_only_slow_calls_of_routines_are_left_alone(monkeypatch, inner_period, is_bound):
    outer, inner = regions()[:2]
    outer.seconds = outer.routine_seconds = 1.0
    probe, times = Probe({outer: 1.0, inner: 1.0}, lambda: None), [0, 0.1, 0, inner_period]
    monkeypatch.setattr(choice, "clock", types.SimpleNamespace(monotonic=iter(times).__next__))
    for counter in probe.traps().values():
        counter.miss(()), counter.miss(())
    assert probe.is_routine_bound(outer) is is_bound


@pytest.mark.parametrize(
    ("iterable", "left"),
    [
        (range(9), 8),
        ([1, 2], 1),
        (enumerate(zip(np.ones((4, 2)), "abcd", strict=True)), 3),
        ((letter for letter in "ab"), None),
        (type("Users", (), {"__getitem__": lambda *_: 1, "__len__": lambda _: 1 / 0})(), None),
    ],
)
def test_an_iterator_may_tell_how_many_passes_are_left(iterable, left):
    next(iterator := iter(iterable))
    assert iterations_left(iterator) == left


def test_the_constructors_of_pijits_records_are_not_taken_for_the_users_code():
    from pijit.autojit.regions import Atlas
    from pijit.capture.breaks import Break

    assert Atlas(())._path([(Break.__init__.__code__, 0, {})]) == ()


def _spinning_on_text(gate, word="a word"):
    while gate.locked():
        word = word[: len(word) - 1] + "b"


def _spinning_on_objects(gate, rows=({"mass": 1.0},)):
    while gate.locked():
        for row in rows:
            row["mass"] *= 1.0


@pytest.mark.parametrize(
    ("run", "is_numeric"), [(_spinning_on_text, False), (_spinning_on_objects, True)]
)
def test_code_looks_numeric_wherever_it_keeps_its_numbers(run, is_numeric):
    gate, atlas = threading.Lock(), Atlas(())
    with gate:
        (thread := threading.Thread(target=run, args=(gate,))).start()
        attempts = (time.sleep(0.001) or list(atlas.sample(1.0)) for _ in range(10_000))
        sample = next(s for samples in attempts for s in samples if s.path[-1].code is run.__code__)
    thread.join()
    assert sample.is_numeric == is_numeric and sample.seconds > 0
