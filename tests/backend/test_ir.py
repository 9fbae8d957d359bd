"""The IR in its text form: each pass before and after, the parser and the verifier."""

import re

import numpy as np
import pytest

from pijit.backend.compiler import compile_graph
from pijit.backend.exits import Cause, Settings
from pijit.backend.ir.aliases import Aliases
from pijit.backend.ir.parser import ParseError, parse_graph
from pijit.backend.ir.verifier import InvalidGraph, verify
from pijit.backend.passes.pipeline import LOWER, SIMPLIFY, run_passes
from pijit.backend.targets import numpy_target
from tests.compare import differences
from tests.support import copies, report_of

SETTINGS = Settings(verify=True)
VECTOR = np.arange(40.0) - 7
MATRIX = np.arange(240.0).reshape(6, 40) % 11


def ignore(*observed):
    pass


def run(program, inputs):
    """The way out, its values, and the inputs afterwards."""
    inputs = copies(inputs)
    outcome, _work, *values = program(*inputs)
    return outcome, values, inputs


def check(passes, text, becomes=None, on=(), settings=SETTINGS):
    """The passes turn the text into `becomes`, or leave it alone. For each list of inputs, the
    graph as written, the graph afterwards and the machine code all agree."""
    graph = parse_graph(text)
    verify(graph)
    run_passes(graph, passes.split(), settings, ignore)
    assert str(graph) == str(parse_graph(becomes or text))
    reference = numpy_target.build(parse_graph(text), settings, ignore)
    programs = [compile_graph(parse_graph(text), "llvm", settings, ignore)]
    if not any(node.name == "kernel" for node in graph.walk()):
        programs.append(numpy_target.build(graph, settings, ignore))
    for inputs in on:
        for program in programs:
            assert not differences(run(reference, inputs), run(program, inputs), exact=True)


def test_constants_fold_and_a_check_that_holds_goes():
    check(
        "fold dead-code",
        """
        graph (%x: f64[%n]):
          checkpoint {number=0}
          %six: i64 = multiply 2, 3
          %longer: i64 = add %n, %six
          %rest: i64 = subtract %longer, %n
          %fits: bool = less %n, %longer
          check %fits
          exit %rest {number=1}
        """,
        """
        graph (%x: f64[%n]):
          checkpoint {number=0}
          exit 6 {number=1}
        """,
        on=[[VECTOR]],
    )


@pytest.mark.parametrize("order", ["", "<1 0 dense>"])
def test_positions_and_gathers_fuse_but_a_table_is_stored(order):
    graph = f"""
        graph (%x: f64[%m, %n]):
          checkpoint {{number=0}}
          %table: f64[%m, %n] = negative %x
          %i: i64[%m, %n]{order} = iota {{axis=0}}
          %j: i64[%m, %n]{order} = iota {{axis=1}}
          %half: i64[%m, %n]{order} = floor_divide %i, 2
          %rows: f64[%m, %n]{order} = gather %table, %half, %j
          %fits: bool[%m, %n]{order} = less %i, %n
          %column: i64[%m, %n]{order} = provided %fits, %i
          %picked: f64[%m, %n]{order} = gather %table, 0, %column
          %sum: f64[%m, %n]{order} = add %rows, %picked
          exit %sum {{number=1}}
        """
    check("fold", graph, on=[[MATRIX], [MATRIX.T.copy()], [np.tile(MATRIX, (20, 9))]])
    fused = parse_graph(graph)
    run_passes(fused, LOWER, SETTINGS, ignore)
    assert [node.name for node in fused.walk()].count("kernel") == 2


def test_an_array_from_an_object_may_be_any_that_python_has_seen():
    graph = parse_graph("""
        graph (%list: object, %x: f64[9]):
          %stored: f64[9] = negative %x
          %private: f64[9] = absolute %x
          host %list, %stored {call='_0.append(_1)', effect='append'}
          %one: f64[9] = host %list {call='_0[0]', effect='read', aliases='any'}
          %other: f64[9] = host %list {call='_0[1]', effect='read', aliases='any'}
          %later: f64[9] = negative %one
          exit {number=0}
        """)
    arrays = [graph.inputs[1], *(result for node in graph.walk() for result in node.results)]
    for fetched in arrays[3:5]:
        overlaps = [Aliases(graph).may_alias(fetched, array) for array in arrays]
        assert overlaps == [True, True, False, True, True, False]


def test_work_on_a_selection_is_done_in_place_on_harmless_operands():
    check(
        "masks",
        """
        graph (%x: f64[%n], %mask: bool[%n]):
          checkpoint {number=0}
          %ones: i64[%n] = cast %mask
          %count: i64 = sum %ones {axes=(0,)}
          %picked: f64[%count] = compress %x, %mask
          %roots: f64[%count] = sqrt %picked {errors='warn'}
          %top: f64 = max %roots {axes=(0,)}
          exit %top {number=1}
        """,
        """
        graph (%x: f64[%n], %mask: bool[%n]):
          checkpoint {number=0}
          %safe: f64[%n] = where %mask, %x, 1.0:f64 {guards=True}
          %roots: f64[%n] = sqrt %safe {errors='warn'}
          %terms: f64[%n] = where %mask, %roots, -inf:f64
          %greatest: f64 = max %terms {axes=(0,)}
          %top: f64 = copy %greatest
          exit %top {number=1}
        """,
        on=[[VECTOR, VECTOR > 0]],
    )


def test_a_view_moves_to_the_operands_of_what_it_views():
    check(
        "views",
        """
        graph (%x: f64[40]):
          %negated: f64[40] = negative %x
          %tail: f64[39] = view %negated, 1 {axes=((0, 1),)}
          %result: f64[39] = absolute %tail
          exit %result {number=0}
        """,
        """
        graph (%x: f64[40]):
          %part: f64[39] = view %x, 1 {axes=((0, 1),)}
          %negated: f64[39] = negative %part
          %tail: f64[39] = copy %negated
          %result: f64[39] = absolute %tail
          exit %result {number=0}
        """,
        on=[[VECTOR]],
    )


def test_an_operation_that_fails_is_not_folded():
    check(
        "fold dead-code",
        """
        graph ():
          checkpoint {number=0}
          %q: i64 = floor_divide 1, 0
          exit {number=1}
        """,
        on=[[]],
    )


def test_dead_code_goes_unless_it_owes_a_warning():
    check(
        "dead-code",
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = negative %x
          %b: f64[%n] = absolute %a
          %c: f64[%n] = square %x {errors='warn'}
          exit {number=0}
        """,
        """
        graph (%x: f64[%n]):
          %c: f64[%n] = square %x {errors='warn'}
          exit {number=0}
        """,
        on=[[VECTOR]],
    )


def test_a_carried_value_that_only_feeds_itself_goes():
    check(
        "dead-code",
        """
        graph (%n: i64):
          %r: i64, %s: i64 = for @loop %n, 0, 1 (%i: i64, %used: i64, %unused: i64):
            %a: i64 = add %used, %i
            %b: i64 = multiply %unused, 3
            jump @loop %a, %b
          exit %r {number=0}
        """,
        """
        graph (%n: i64):
          %r: i64 = for @loop %n, 0 (%i: i64, %used: i64):
            %a: i64 = add %used, %i
            jump @loop %a
          exit %r {number=0}
        """,
        on=[[np.int64(0)], [np.int64(9)]],
    )


def test_exact_identities_become_copies():
    check(
        "algebra dead-code",
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = multiply %x, 1.0:f64
          %b: f64[%n] = negative %a
          %c: f64[%n] = negative %b
          %d: f64[%n] = add %c, 0.0:f64
          exit %d {number=0}
        """,
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = copy %x
          %c: f64[%n] = copy %a
          %d: f64[%n] = add %c, 0.0:f64
          exit %d {number=0}
        """,
        on=[[-VECTOR]],
    )


def test_double_negation_stays_across_a_write():
    check(
        "algebra",
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = negative %x
          store %x, 5.0:f64, 0
          %b: f64[%n] = negative %a
          exit %b {number=0}
        """,
        on=[[VECTOR]],
    )


def test_a_view_of_everything_is_read_as_its_base():
    check(
        "algebra dead-code",
        """
        graph (%x: f64[%n]):
          %all: f64[%n] = view %x, 0 {axes=((0, 1),)}
          %a: f64[%n] = negative %x
          assign %all, %a
          exit {number=0}
        """,
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = negative %x
          assign %x, %a
          exit {number=0}
        """,
        on=[[VECTOR]],
    )


def test_equal_arrays_merge_if_one_is_only_read():
    check(
        "cse",
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = square %x
          %b: f64[%n] = square %x
          %c: f64[%n] = add %a, %b
          %d: f64[%n] = square %x
          exit %a, %c, %d {number=0}
        """,
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = square %x
          %c: f64[%n] = add %a, %a
          %d: f64[%n] = square %x
          exit %a, %c, %d {number=0}
        """,
        on=[[VECTOR]],
    )


def test_equal_arrays_do_not_merge_across_a_write():
    check(
        "cse",
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = square %x
          store %x, 5.0:f64, 0
          %b: f64[%n] = square %x
          %c: f64[%n] = subtract %a, %b
          exit %c {number=0}
        """,
        on=[[VECTOR]],
    )


def test_invariant_work_and_a_needless_poll_leave_a_loop():
    check(
        "licm polls",
        """
        graph (%activation: object, %x: f64):
          checkpoint {number=0}
          %r: f64 = for @loop 10, 0.0:f64 (%i: i64, %total: f64):
            poll %activation
            %square: f64 = multiply %x, %x
            %next: f64 = add %total, %square
            jump @loop %next
          exit %r {number=1}
        """,
        """
        graph (%activation: object, %x: f64):
          checkpoint {number=0}
          %square: f64 = multiply %x, %x
          %r: f64 = for @loop 10, 0.0:f64 (%i: i64, %total: f64):
            %next: f64 = add %total, %square
            jump @loop %next
          exit %r {number=1}
        """,
        on=[[None, np.float64(1.5)]],
    )


def test_an_assignment_that_may_overlap_takes_a_copy():
    check(
        "effects",
        """
        graph {shared=((0, 1),)} (%x: f64[%n], %y: f64[%n], %z: f64[%n]):
          checkpoint {number=1}
          assign %x, %y
          assign %z, %y
          exit {number=0}
        """,
        """
        graph {shared=((0, 1),)} (%x: f64[%n], %y: f64[%n], %z: f64[%n]):
          checkpoint {number=1}
          %copy: f64[%n] = copy %y
          assign %x, %copy
          assign %z, %y
          exit {number=0}
        """,
        on=[[VECTOR[20:], VECTOR[:20], np.zeros(20)]],
    )


def test_tiny_work_fails_where_a_kernel_would_warn():
    text = """
        graph (%x: f64[3], %y: f64[%n]):
          checkpoint {{number=0}}
          %a: f64[3] = square %x {{errors='{}'}}
          %b: f64[%n] = square %y {{errors='{}'}}
          exit %a, %b {{number=1}}
    """
    written, inputs = text.format("warn", "warn"), [[np.ones(3), VECTOR]]
    check("partition", written, text.format("check", "warn"), on=inputs)
    raising = Settings(errors_raise=True, verify=True)
    check("partition", written, text.format("check", "check"), on=inputs, settings=raising)


def test_a_row_reduction_fuses_with_its_readers():
    check(
        "fuse",
        """
        graph (%x: f64[%m, %n]):
          %top: f64[%m, 1] = max %x {axes=(1,)}
          %a: f64[%m, %n] = subtract %x, %top
          exit %a {number=0}
        """,
        """
        graph (%x: f64[%m, %n]):
          kernel:
            %top: f64[%m, 1] = max %x {axes=(1,)}
            %a: f64[%m, %n] = subtract %x, %top
          exit %a {number=0}
        """,
        on=[[MATRIX]],
    )


def test_a_column_reduction_ends_its_kernel():
    check(
        "fuse",
        """
        graph (%x: f64[%m, %n]):
          %top: f64[%n] = max %x {axes=(0,)}
          %a: f64[%m, %n] = subtract %x, %top
          exit %a {number=0}
        """,
        """
        graph (%x: f64[%m, %n]):
          kernel:
            %top: f64[%n] = max %x {axes=(0,)}
          kernel:
            %a: f64[%m, %n] = subtract %x, %top
          exit %a {number=0}
        """,
        on=[[MATRIX]],
    )


def test_a_producer_takes_the_sizes_of_its_consumer():
    check(
        "fuse",
        """
        graph (%x: f64[%m], %y: f64[%n]):
          checkpoint {number=0}
          %a: f64[%n] = negative %y
          %same: bool = equal %m, %n
          check %same
          %b: f64[%m] = add %x, %a
          exit %b {number=1}
        """,
        """
        graph (%x: f64[%m], %y: f64[%n]):
          checkpoint {number=0}
          %same: bool = equal %m, %n
          check %same
          kernel {allocates=True}:
            %a: f64[%m] = negative %y
            %b: f64[%m] = add %x, %a
          exit %b {number=1}
        """,
        on=[[VECTOR, VECTOR * 3], [VECTOR, np.ones(7)]],
    )


MAY_OVERLAP = """
    graph {shared=((0, 1),)} (%x: f64[%n], %y: f64[%n]):
      checkpoint {number=0}
      %a: f64[%n] = negative %y
      assign %x, %a
      exit {number=1}
"""


def test_fusion_speculates_that_two_arrays_are_apart():
    check(
        "fuse",
        MAY_OVERLAP,
        """
        graph {shared=((0, 1),)} (%x: f64[%n], %y: f64[%n]):
          checkpoint {number=0}
          %apart: bool = disjoint %x, %y
          check %apart {speculation='DISJOINT'}
          kernel:
            %a: f64[%n] = negative %y
            assign %x, %a
          exit {number=1}
        """,
        on=[[VECTOR[:20], VECTOR[20:]]],
    )


def test_once_that_is_refuted_it_takes_a_temporary():
    check(
        "fuse checkpoints",
        MAY_OVERLAP,
        """
        graph {shared=((0, 1),)} (%x: f64[%n], %y: f64[%n]):
          checkpoint {number=0}
          %apart: bool = disjoint %x, %y
          kernel {allocates=True}:
            %a: f64[%n] = negative %y
          kernel:
            assign %x, %a
          exit {number=1}
        """,
        on=[[VECTOR[1:], VECTOR[:-1]]],
        settings=Settings(refuted=frozenset({Cause.DISJOINT}), verify=True),
    )


def test_a_dying_temporary_becomes_the_output():
    check(
        "fuse memory",
        """
        graph (%x: f64[%n]):
          %a: f64[%n] = negative %x
          %total: f64 = sum %a {axes=(0,)}
          %b: f64[%n] = subtract %a, %total
          exit %b {number=0}
        """,
        """
        graph (%x: f64[%n]):
          %buffer: f64[%n] = empty
          %slot: f64[] = empty {stack=True}
          kernel:
            %a: f64[%n] = negative %x
            %total: f64 = sum %a {axes=(0,)}
            assign %buffer, %a {output=True}
            assign %slot, %total {output=True}
          %loaded: f64 = load %slot
          kernel:
            %b: f64[%n] = subtract %buffer, %loaded
            assign %buffer, %b {output=True}
          exit %buffer {number=0}
        """,
        on=[[VECTOR]],
    )


def statements(x, y):
    x[1:, ::-2] = np.clip(x[:-1, ::2].T.astype(np.float32).T, -np.inf, -0.0) * (1 - 2j).real
    return np.sort(x * y, kind="stable").reshape(-1).sum() + 1e-300, np.full(3, np.nan) * (1 - 2j)


def control_flow(x, y):
    total = 0.0
    for i in range(len(y)):
        if y[i] > 3:
            total += y[i]
        elif y[i] < -100:
            break
    while total > 1:
        total /= 2
        x = x + x.sum(axis=0)
    return x, total


def host_results(x, y):
    rows, columns = np.nonzero(x > 3)
    return x[rows, columns] * 2, np.broadcast_to(y, x.shape) + np.flip(x)


@pytest.mark.parametrize("function", [statements, control_flow, host_results])
@pytest.mark.parametrize("dynamic", [False, True])
def test_captured_graphs_parse_back_after_every_pass(function, dynamic):
    report = report_of(function, MATRIX, VECTOR, dynamic=dynamic, backend="numpy")
    assert report.graphs and not report.breaks

    def parses_back(name, graph, seconds):
        verify(parsed := parse_graph(str(graph)))
        assert str(parsed) == str(graph), name

    for graph in report.graphs:
        run_passes(graph, SIMPLIFY + LOWER, SETTINGS, parses_back)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: expected the word graph"),
        ("graph (%x f64):", "line 1, column 11: expected a colon and a type"),
        ("graph (%x: f65):", "line 1, column 12: expected a type"),
        ("graph (%x: f64[3):", "line 1, column 17: expected a closing bracket"),
        ("graph (%x: f64, %x: f64):", "line 1, column 17: %x is defined twice"),
        ("graph ():\n\n  %a: f64 = cube 1", "line 3, column 13: there is no operation 'cube'"),
        ("graph ():\n  exit 1, %y", "line 2, column 11: %y is not defined"),
        ("graph ():\n  exit 1.5", "line 2, column 8: 1.5 is not a number of type int64"),
        ("graph ():\n  exit 300:u8", "line 2, column 8: 300 is not a number of type uint8"),
        ("graph ():\n  exit {number}", "line 2, column 8: attributes must be name=literal"),
        ("graph ():\n  jump @out", "line 2, column 8: there is no label '@out'"),
        ("graph ():\n  exit 1 2", "line 2, column 10: expected the end of the line"),
        ("graph ():\n  exit\nexit", "line 3, column 1: expected the end of the text"),
    ],
)
def test_parse_errors_give_the_place(text, message):
    with pytest.raises(ParseError, match=f"^{re.escape(message)}$"):
        parse_graph(text)


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        ("%a: f64 = negative %s", "a region ends with"),
        ("exit; exit", "nothing follows one"),
        ("%a: f64 = add %s; exit", "wrong number of operands"),
        ("%a: f64 = add %s, 1; exit", "operand dtypes differ"),
        ("%a: f64 = add %s, %x; exit", "an operand has more axes"),
        ("check True:bool; exit", "it can fail, with no checkpoint"),
        ("checkpoint; check %s; exit", "the condition is not a boolean"),
        ("%a: f64 = load %x, 0, 0; exit", "one index for each axis"),
        ("store %x, 1, 0; exit", "the value has another dtype"),
        ("if True:bool :;   %a: f64 = negative %s;   exit; exit %a", "not in scope"),
        ("%a: f64 = block @b:;   jump @b 1; exit", "a carried type differs"),
        ("%a: f64 = block @b:;   jump @b; exit", "wrong number of carried values"),
        ("block @b:;   jump @b; jump @b", "its target does not enclose it"),
        ("block @b:; exit", "its region is empty"),
        ("kernel:; exit", "its region is empty"),
        ("kernel:;   %a: f64 = load %x, 0; exit", "it does not belong in a kernel"),
    ],
)
def test_the_verifier_names_the_rule_and_the_line(lines, rule):
    lines = re.sub(r"((exit|checkpoint)[^;]*)", r"\1 {number=0}", lines)
    graph = parse_graph("\n  ".join(["graph (%x: f64[%n], %s: f64):", *lines.split("; ")]))
    with pytest.raises(InvalidGraph, match=rule) as raised:
        verify(graph)
    assert "<-- here" in str(raised.value)
