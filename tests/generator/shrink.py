"""Makes a failing program as small as it can be while it still fails in the same way."""

import ast
import contextlib

_BLOCKS = ("body", "orelse", "finalbody")


def _slots(tree, kind):
    """Each node of a kind, outermost first, with a function that puts others in its place."""
    for parent in ast.walk(tree):
        for name, held in ast.iter_fields(parent):
            if isinstance(held, kind):
                yield held, lambda new, p=parent, n=name: setattr(p, n, new[0] if new else None)
            for index, item in enumerate(held) if isinstance(held, list) else ():
                if isinstance(item, kind):
                    yield item, lambda new, h=held, i=index: h.__setitem__(slice(i, i + 1), new)


def _simpler(node):
    """What may stand for a node, each as a list of nodes."""
    if isinstance(node, ast.stmt):
        inner = [] if isinstance(node, ast.FunctionDef) else [getattr(node, b, 0) for b in _BLOCKS]
        return [[], *([[ast.Pass()]] * (not isinstance(node, ast.Pass))), *filter(None, inner)]
    if isinstance(node, ast.Name | ast.Constant):
        return []
    parts = [[part] for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    return [[ast.Constant(1)], *parts]


def _variants(source, kind, position):
    for choice in range(len(_simpler(list(_slots(ast.parse(source), kind))[position][0]))):
        node, replace = list(_slots(tree := ast.parse(source), kind))[position]
        replace(_simpler(node)[choice])
        with contextlib.suppress(SyntaxError):
            compile(text := ast.unparse(tree), "<generated>", "exec")
            yield text


def shrink(source, still_fails):
    source, earlier = ast.unparse(ast.parse(source)), None
    while source != earlier:
        earlier = source
        for kind in (ast.stmt, ast.expr):
            position = 0
            while position < len(list(_slots(ast.parse(source), kind))):
                smaller = (v for v in _variants(source, kind, position) if len(v) < len(source))
                if found := next(filter(still_fails, smaller), None):
                    source = found
                else:
                    position += 1
    return source
