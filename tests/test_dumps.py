"""What PIJIT_DUMP writes, and `pijit opt`, which reads it back."""

import argparse
import re

import numpy as np
import pytest

from pijit import opt, pijit
from pijit.backend.ir.origin import Origin
from pijit.backend.ir.parser import ParseError, parse_graph
from pijit.backend.ir.printer import Detail, print_graph
from pijit.backend.passes.partition import cluster_of
from pijit.backend.passes.pipeline import LOWER, SCHEDULE, SIMPLIFY

SMALL = """\
graph (%x: f64[%n]):
  checkpoint {number=0}
  %six: i64 = multiply 2, 3
  exit %six {number=1}
"""
FOLDED = "graph (%0: f64[%1]):\n  checkpoint {number=0}\n  exit 6 {number=1}\n"


def smooth(u):
    return 0.5 * (u[2:] + u[:-2])


def relax(u, v, steps):
    total = 0.0
    for step in range(steps):
        u[1:-1] = smooth(v)
        total += u[step % 7] + np.median(u)
    return total, np.exp(u).sum()


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIJIT_DUMP", str(folder))
        pijit(relax, dynamic=True)(np.arange(100.0), np.ones(100), 50)
    return folder


def last(folder, suffix):
    return max(folder.glob(f"*.{suffix}")).read_text("utf-8")


@pytest.fixture
def run_opt(capsys):
    def run(*arguments):
        opt.add_arguments(parser := argparse.ArgumentParser())
        status = opt.run(parser.parse_args(map(str, arguments)))
        output, errors = capsys.readouterr()
        assert (status, bool(output), bool(errors)) in [(0, True, False), (1, False, True)]
        return output or errors

    return run


def test_each_stage_is_written_in_order_and_timed(dumps):
    stages = ["capture", *SIMPLIFY, *LOWER, *SCHEDULE]
    for suffix in ("ops", "ir", "src"):
        assert [p.stem.split("-", 3)[3] for p in sorted(dumps.glob(f"*.{suffix}"))] == stages
    assert "define " in last(dumps, "ll")
    assert "entry:" in last(dumps, "s")
    timed = re.findall(r"^(\S+) +\d+\.\d\d ms$", last(dumps, "txt"), re.MULTILINE)
    assert timed == [*stages, "llvm", "machine-code", "total"]


def test_each_level_adds_detail(dumps):
    texts = [last(dumps, suffix) for suffix in ("ops", "ir", "src")]
    assert [" = exp " in text for text in texts] == [True, True, True]
    assert ["f64[" in text for text in texts] == [False, True, True]
    assert ["}:  # known-shape" in text for text in texts] == [False, True, True]
    assert ["return 0.5 * (u[2:] + u[:-2])" in text for text in texts] == [False, False, True]


def test_the_picture_has_a_box_for_each_kernel_and_no_loose_edge(dumps):
    picture = last(dumps, "dot")
    kernels = [node for node in parse_graph(last(dumps, "ir")).walk() if node.name == "kernel"]
    assert picture.count('label="known-shape kernel"') == len(kernels) > 1
    declared = set(re.findall(r"^ *(n\d+) \[label=", picture, re.MULTILINE))
    edges = re.findall(r"(n\d+) -> (n\d+)", picture)
    assert edges
    assert {end for edge in edges for end in edge} <= declared


def test_each_pass_turns_its_dump_into_the_next(dumps, run_opt):
    files = sorted(dumps.glob("*.src"))
    for before, name, after in zip(files[:-1], SIMPLIFY + LOWER + SCHEDULE, files[1:], strict=True):
        assert run_opt(before, "--passes", name, "--format", "sources") == after.read_text("utf-8")
        assert run_opt(after) == after.with_suffix(".ir").read_text("utf-8")


def test_users_names_stay_text(tmp_path, monkeypatch, run_opt):
    def work(x):
        return x * 2

    odd = "../up/'\"\\\n# {}\u2028"
    work.__code__ = work.__code__.replace(co_qualname=odd, co_name=odd, co_filename=odd)
    monkeypatch.setenv("PIJIT_DUMP", str(tmp_path / "dumps"))
    pijit(work)(np.ones(50))
    assert [path.name for path in tmp_path.iterdir()] == ["dumps"]
    text = last(tmp_path / "dumps", "src")
    assert print_graph(graph := parse_graph(text), Detail.SOURCES, cluster_of) == text
    assert {origin.function for node in graph.walk() for origin in node.origins} == {odd}
    unquoted = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", last(tmp_path / "dumps", "dot"))
    assert not set("\"'#") & set(unquoted)


def test_a_folder_that_cannot_be_written_costs_a_warning(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PIJIT_DUMP", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="PIJIT_DUMP cannot be written to"):
        assert pijit(lambda x: x * 2)(np.ones(50)).sum() == 100


def test_call_stacks_intervals_and_any_literal_are_read_back():
    text = """\
!0 = [('a.py', 9, 'main'), ('b.py', 2, 'step')] {over='ignore'}
graph (%0: f64[%1 in 2..], %2: i64 in -3..4):
  # main (a.py:9) > step (b.py:2)
  exit %2 {number=0, odd=(-inf, nan, (1+infj), {'}#': None})} at !0+7
"""
    graph = parse_graph(text)
    assert graph.body.nodes[0].origins == (
        Origin("b.py", 2, "step", {}, 7, (("a.py", 9, "main"),), (("over", "ignore"),)),
    )
    assert [(v.low, v.high) for v in (graph.inputs[0].shape[0], graph.inputs[1])] == [
        (2, 2**48),
        (-3, 4),
    ]
    assert print_graph(graph, Detail.SOURCES) == text


@pytest.mark.parametrize(
    "typed",
    [
        SMALL,
        "\ufeff" + SMALL.replace("\n", "\r\n"),
        SMALL.replace("  ", "\t").rstrip(),
        "# notes\n\n" + SMALL.replace("\n", "  # why\n\n").replace(", ", " ,"),
    ],
)
def test_opt_reads_files_as_editors_save_them(tmp_path, run_opt, typed):
    (path := tmp_path / "graph.ir").write_bytes(typed.encode())
    assert run_opt(path, "--passes", "fold,dead-code", "cse") == FOLDED


@pytest.mark.parametrize(
    ("text", "passes", "message"),
    [
        (SMALL.replace("2, 3", "2, %y"), "fold", "line 3, column 27: %y is not defined"),
        (SMALL.replace("2, 3", "2"), "fold", "line 3, column 15: multiply: wrong number of"),
        (SMALL, "flod", "there is no pass 'flod': the passes are "),
        (
            "graph (%x: f64[3]):\n  %y: f64 = sum %x\n  exit %y",
            "fuse",
            "needs the attribute 'axes'",
        ),
        (SMALL.replace("2, 3", "2, 3 {erors='warn'}"), "fold", "it takes no attribute 'erors'"),
        (
            SMALL.replace("2, 3", "2, 3 {errors='wran'}"),
            "fold",
            "errors must be one of warn, check",
        ),
        (SMALL.encode("utf-16"), "fold", "it is not text in UTF-8"),
        (None, "fold", "No such file"),
    ],
)
def test_opt_says_what_is_wrong(tmp_path, run_opt, text, passes, message):
    path = tmp_path / "graph.ir"
    if text:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    assert message in run_opt(path, "--passes", passes)


def test_opt_refuses_a_dump_without_types(dumps, run_opt):
    assert "give the .ir or .src" in run_opt(min(dumps.glob("*.ops")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  graph (%x f64):", "line 1, column 13: expected a colon and a type"),
        ("graph ():\n  exit\n    exit", "line 3, column 5: the indentation matches no open region"),
        ("graph ():\n  add 1, 2", "line 2, column 3: add has one result"),
        ("graph ():\n  exit at !4", "line 2, column 11: !4 is not defined"),
        ("!0 = [('a.py', 1)]", "line 1, column 6: expected a list of (file, line, function)"),
        ("graph (%x: f64 in 0..1):", "line 1, column 19: only integers have intervals"),
        ("graph (%x: f64[3]<1 dense>):", "line 1, column 18: the layout names an axis twice, or"),
    ],
)
def test_parse_errors_give_the_place(text, message):
    with pytest.raises(ParseError, match=f"^{re.escape(message)}"):
        parse_graph(text)
