"""Each transformation is chosen where it should be, and the verifier knows what is illegal."""

import re

import pytest

from pijit.backend import machine, runtime
from pijit.backend.exits import Settings
from pijit.backend.ir.parser import parse_graph
from pijit.backend.ir.verifier import InvalidGraph
from pijit.backend.nest.schedule import parse_schedule
from pijit.backend.passes.pipeline import passes_for, run_passes, verify_all
from pijit.backend.targets.llvm.module import write_module


@pytest.fixture(autouse=True)
def avx512_on_two_threads(monkeypatch):
    """Nothing here runs, so any processor can be described."""
    monkeypatch.setattr(machine, "vector_bytes", lambda: 64)
    monkeypatch.setattr(machine, "fuses_multiply_add", lambda: True)
    monkeypatch.setattr(runtime, "_threads", 2)


def graph_of(inputs, body):
    """The last value is the result, unless the body ends otherwise."""
    lines = [line.removeprefix(" " * 8) for line in body.strip("\n").rstrip().split("\n")]
    result = "%r" if "%r:" in body else ""
    text = "\n  ".join([f"graph ({inputs}):", "checkpoint {number=0}", *lines])
    return parse_graph(f"{text}\n  exit {result} {{number=9}}")


def compiled(inputs, body, **settings):
    graph = graph_of(inputs, body)
    run_passes(graph, passes_for("llvm"), Settings(verify=True, **settings), lambda *stage: None)
    return graph


def schedules(graph):
    found = [node.attrs["schedule"] for node in graph.walk() if node.name == "kernel"]
    assert [str(parse_schedule(text)) for text in found] == found
    assert str(parse_graph(str(graph))) == str(graph)
    return found


def negated(shape, layout=""):
    return f"%a: f64[{shape}]{layout}", f"%r: f64[{shape}] = negative %a"


def summed(shape, result, axis, attributes=""):
    return f"%a: f64[{shape}]", f"%r: f64[{result}] = sum %a {{axes=({axis},){attributes}}}"


KERNELS = {
    "inline": (negated("3"), "inline vector(width=1, unrolled=True)"),
    "overlap": (negated("100"), "call vector(width=16, overlap=True)"),
    "masked tail": (
        ("%a: f64[%n in 0..500]", "%r: f64[%n] = negative %a"),
        "call vector(width=16, tail=masked, overlap=True)",
    ),
    "exact tail": (
        ("%a: f64[100]", "%b: f64[100] = negative %a\nassign %a, %b"),
        "call vector(width=16, tail=exact)",
    ),
    "threads": (negated("64000"), "launch parallel(loop=0) vector(width=16)"),
    "streams": (
        negated("8000000"),
        "launch parallel(loop=0) vector(width=16) stream(stores=(0,)) "
        "prefetch(accesses=(0, 1), distance=4096)",
    ),
    "jam of a transposition": (
        negated("400, 400", "<1 0 dense>"),
        "launch parallel(loop=0) jam(loop=0, rows=4) vector(width=16) otherwise "
        "vector(width=16) prefetch(accesses=(1,), distance=4096) "
        "prefetch(accesses=(0,), distance=128)",
    ),
    "jam of columns": (
        summed("500, 20000", "20000", 0),
        "launch parallel(loop=1) jam(loop=0, rows=4, stripe=8192) vector(width=16) otherwise "
        "vector(width=16) prefetch(accesses=(0,), distance=4096, by_rows=True)",
    ),
    "registers": (
        summed("500, 24", "24", 0),
        "call registers(width=24) otherwise vector(width=16, tail=exact)",
    ),
    "bands": (
        summed("5000, 24", "24", 0, ", any_order=True"),
        "launch private parallel(loop=1) registers(width=24) otherwise "
        "vector(width=16, tail=exact)",
    ),
    "across": (
        ("%a: f64[900, %n in 0..99]", "%r: f64[900] = max %a {axes=(1,)}"),
        "launch parallel(loop=0) across(rows=8, longest=15) otherwise "
        "vector(width=32, tail=scalar)",
    ),
    "collapse": (
        ("%a: f64[900, 3, 3], %b: f64[900, 1, 3]", "%r: f64[900, 3, 3] = add %a, %b"),
        "call collapse(loop=1, width=8)",
    ),
    "padded tail": (
        (
            "%a: f64[99]",
            "%p: f64[99] = multiply %a, %a\n%r: f64 = sum %p {axes=(0,), any_order=True}",
        ),
        "call vector(width=16, tail=padded)",
    ),
    "wide": (
        ("%a: f32[800]", "%e: f32[800] = exp %a\n%r: f32 = sum %e {axes=(0,)}"),
        "call vector(width=8, wide=16)",
    ),
    "histogram": (
        ("%a: i64[50], %i: i64[20000]", "scatter %a, %i, %i {combine='add', checked=True}"),
        "launch private vector(width=16)",
    ),
    "fission": (
        ("%a: f64[800]", "%b: f64[800] = negative %a\n%r: f64[800] = cbrt %b"),
        "call vector(width=16, calls=(2,), block=512, stages=(16,))",
    ),
}


@pytest.mark.parametrize(("kernel", "expected"), KERNELS.values(), ids=KERNELS)
def test_the_schedule_of_a_kernel(kernel, expected):
    assert schedules(compiled(*kernel))[-1] == expected


def shifted(length, to, source):
    body = f"""
        %to: f64[{length}] = view %a, {to} {{axes=((0, 1),)}}
        %from: f64[{length}] = view %a, {source} {{axes=((0, 1),)}}
        %sum: f64[{length}] = add %to, %from
        assign %to, %sum
    """
    return compiled(f"%a: f64[{length + 3}]", body)


def test_a_shift_is_made_in_place_unless_threads_would_share_it():
    assert schedules(shifted(96, 3, 0)) == ["call vector(width=16, tail=scalar, down=True)"]
    assert schedules(shifted(96, 0, 3)) == ["call vector(width=16)"]
    assert [text.split()[0] for text in schedules(shifted(10**6, 3, 0))] == ["queue", "queue"]


def loop(body, count=900):
    lines = "\n".join(f"  {line.strip()}" for line in body.strip().split("\n"))
    header = f"for @0 {count} (%i: i64 in 0..{count - 1}):"
    return f"{header}\n  checkpoint {{number=1}}\n{lines}\n  jump @0"


def sweep(length, operation):
    body = f"""
        %j: i64 in 1..900 = add %i, 1
        %old: f64[500]<0 strided> = view %a, 0, %i {{axes=((0, 1), (None, 1))}}
        %new: f64[500]<0 strided> = view %a, 0, %j {{axes=((0, 1), (None, 1))}}
        %x: f64[500] = {operation} %new, %old
        assign %new, %x
    """
    return f"%a: f64[500, {length}]", loop(body)


def copying(distance):
    body = f"""
        %j: i64 = add %i, {distance}
        %k: i64 = add %i, 2
        %x: f64 = load %a, %k
        store %a, %x, %j
    """
    return "%a: f64[1000]", loop(body)


ROWS = """
    %row: f64[700] = view %a, %i, 0 {axes=((None, 1), (0, 1))}
    %tangents: f64[700] = tan %row
    assign %row, %tangents
"""
LOOPS = {
    "reads ahead": (copying(1), {"vectorize": 8}),
    "a recurrence": (copying(3), {}),
    "one kernel": (
        ("%a: f64[999]", loop("%b: f64[999] = square %a\nassign %a, %b")),
        {"interchange": 32},
    ),
    "a costly sweep": (sweep(999, "divide"), {"tiled_interchange": 16}),
    "a sweep of colliding rows": (sweep(1024, "add"), {"tiled_interchange": 16}),
    "a light sweep": (sweep(999, "add"), {}),
    "independent rows": (("%a: f64[900, 700]", loop(ROWS)), {"parallel": True}),
}


@pytest.mark.parametrize(("graph", "expected"), LOOPS.values(), ids=LOOPS)
def test_the_fast_path_of_a_loop(graph, expected):
    graph = graph_of(*graph)
    names = [name for name in passes_for("llvm") if name != "batch"]
    run_passes(graph, names, Settings(verify=True), lambda *stage: None)
    assert [node.attrs for node in graph.walk() if node.name == "for"] == [expected]


def test_a_wait_comes_before_what_needs_a_queued_kernel():
    body = """
        %b: f64[5000] = negative %a
        %c: f64[4999] = view %b, 1 {axes=((0, 1),)}
        %d: f64[4999] = view %b, 0 {axes=((0, 1),)}
        %r: f64[4999] = subtract %c, %d
        store %b, 0.0:f64, 7
        store %a, 0.0:f64, 7
    """
    graph = compiled("%a: f64[5000]", body)
    names = [node.name for node in graph.body.nodes if node.name in ("kernel", "wait", "store")]
    assert names == ["kernel", "kernel", "wait", "store", "store"]


@pytest.mark.parametrize(
    ("kernel", "instruction"),
    [
        (KERNELS["streams"][0], "!nontemporal"),
        (KERNELS["streams"][0], "llvm.prefetch"),
        (KERNELS["masked tail"][0], "llvm.masked.store"),
        (KERNELS["padded tail"][0], "llvm.masked.load"),
        (("%a: f64[800]", "%r: f64[800] = rolled %a, 3"), "load <16 x double>"),
        (
            (
                "%a: u8[2400]",
                "%v: u8[800]<0 strided> = view %a, 0 {axes=((0, 3),)}\n%r: u8[800] = invert %v",
            ),
            "load <64 x i8>",
        ),
        (
            (
                "%a: f64[800], %b: f64[800]",
                "%s: f64[800] = add %b, %b {errors='warn'}\n"
                "%m: f64[800] = minimum %a, %s\nassign %a, %m",
            ),
            "llvm.masked.store",
        ),
    ],
)
def test_the_instructions_that_are_selected(kernel, instruction, monkeypatch):
    monkeypatch.setattr("pijit.backend.ops.logic.ZEROS_ARE_ORDERED", False)
    assert instruction in write_module(compiled(*kernel), Settings())[0]


SUM = summed("500, 900", "500", 1)
UPDATE = KERNELS["exact tail"][0]


@pytest.mark.parametrize(
    ("kernel", "schedule", "message"),
    [
        (SUM, "call vector(width=16, tail=scalar)", "would change the order of its elements"),
        (SUM, "launch parallel(loop=1) vector(width=8, tail=scalar)", "depend on each other"),
        (SUM, "call vector(width=8)", "the tail cannot be none"),
        (SUM, "call vector(width=8, tail=padded)", "the tail cannot be padded"),
        (SUM, "call", "it needs a vector for each of 1 phases"),
        (SUM, "inline vector(width=8, tail=scalar)", "at most 32 elements"),
        (SUM, "call across(rows=8, longest=7) otherwise vector(width=8)", "across does not suit"),
        (SUM, "queue parallel(loop=0) vector(width=8, tail=scalar)", "cannot be cut into slices"),
        (
            KERNELS["registers"][0],
            "launch private vector(width=8)",
            "change the order of a reduction",
        ),
        (UPDATE, "call vector(width=16, overlap=True)", "take an element twice"),
        (UPDATE, "call vector(width=4) stream(stores=(0,))", "only a contiguous output"),
        (UPDATE, "call vector(lanes=4)", "'vector(lanes=4)' is no directive"),
        (UPDATE, "vector(width=4)", "a schedule starts with one of inline, call, launch, queue"),
    ],
)
def test_an_illegal_schedule_is_rejected(kernel, schedule, message):
    text = re.sub(r"schedule='[^']*'", f"schedule={schedule!r}", str(compiled(*kernel)))
    with pytest.raises(InvalidGraph, match=re.escape(message)):
        verify_all(parse_graph(text))


def test_an_illegal_direction_or_fast_path_is_rejected():
    with pytest.raises(InvalidGraph, match="in the wrong direction"):
        verify_all(parse_graph(str(shifted(96, 3, 0)).replace(", down=True", "")))
    for attribute in ("vectorize=8", "parallel=True", "interchange=8", "tiled_interchange=8"):
        inputs, body = copying(3)
        with pytest.raises(InvalidGraph, match="its iterations do not allow"):
            verify_all(graph_of(inputs, body.replace("900 (", f"900 {{{attribute}}} (")))
