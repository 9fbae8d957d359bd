"""Writes random programs from a grammar, which is a module of tables such as `objects.py`.

A table gives the forms of each kind of phrase, with " | " or, for statements, a blank line between
them. In a form, `<kind>` stands for a phrase, `<block>` for some statements and `<pass>` for those
of a loop. A grammar may also have a `PREAMBLE` of code, and say how `main` is `CALLED`.
"""

import ast
import re
import textwrap

STATEMENT_KINDS = ("statement", "compound", "loop")
GLOBALS = {"LEVEL", "COUNT", "SIZE", "LOG", "TABLE", "FIELD", "SHARED", "ADD", "MEMORY"}
GLOBALS |= {"MAX_LINES", "max", "checked"}
CALLEES = {"closure": "f", "helper": "helper", "generator": "stream"}  # by feature
PHRASE = re.compile(r"<([a-z][a-z ]*)>")


def forms(table, kind):
    text = textwrap.dedent(table.get(kind, "")).strip()
    return text.split("\n\n" if kind in STATEMENT_KINDS else " | ") if text else []


def names_in(text, context=ast.expr_context):
    nodes = ast.walk(ast.parse(text))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def define(header, body, outer=()):
    """A function that declares the globals, and those of the `outer` names, that it assigns."""
    assigned = names_in(body, ast.Store)
    scopes = {"global": assigned & GLOBALS, "nonlocal": assigned & set(outer)}
    declared = [f"{word} {', '.join(sorted(names))}" for word, names in scopes.items() if names]
    return f"def {header}:\n" + textwrap.indent("\n".join([*declared, body]), "    ")


class Writer:
    """Each program uses a few features only, so that they meet each other often.

    A `subject` is one more feature, which every program has. It may also give `LOCALS`,
    `BODIES`, and a `change` to make before each call.
    """

    def __init__(self, grammar, random, subject=None):
        self.grammar, self.random, self.subject = grammar, random, subject or {}
        self.locals = grammar.LOCALS | self.subject.get("LOCALS", {})
        self.parameters = ", ".join(grammar.PARAMETERS)
        self.variables = {*self.locals, *grammar.PARAMETERS}
        count = random.choice([0, 1, 1, 2] if subject else [1, 2, 2, 3, 3, 4])
        self.features = random.sample(list(grammar.FEATURES), count)
        self.is_in_loop = False

    def chance(self, probability):
        return self.random.random() < probability

    def phrase(self, kind, depth):
        if kind in ("block", "pass"):
            return self.block(depth, self.is_in_loop or kind == "pass")
        if kind == "leave" and self.is_in_loop and self.chance(0.6):
            return self.random.choice(["break", "continue"])
        grammar = self.grammar
        added = [form for name in self.features for form in forms(grammar.FEATURES[name], kind)]
        added += forms(self.subject, kind) * 2
        leaves = forms(grammar.LEAVES, kind) or forms(self.subject, f"simple {kind}")
        basic = forms(grammar.BASIC, kind)
        if kind in STATEMENT_KINDS:
            choices = added if added and self.chance(0.65) else basic
        elif leaves and (depth <= 0 or self.chance(0.3 if kind in grammar.MAIN_KINDS else 0.55)):
            choices = leaves
        else:
            choices = added if added and self.chance(0.7) else basic or leaves or added
        inner = 2 if kind == "statement" else depth - 1
        return self.fill(self.random.choice(choices), inner)

    def fill(self, form, depth):
        lines = []
        for line in form.split("\n"):
            filled = PHRASE.sub(lambda match: self.phrase(match[1], depth), line.lstrip())
            lines.append(textwrap.indent(filled, line.removesuffix(line.lstrip())))
        return "\n".join(lines)

    def block(self, depth, is_in_loop):
        outer, self.is_in_loop = self.is_in_loop, is_in_loop
        count = self.random.choice([1, 1, 2] if depth <= 0 else [1, 2, 2, 3])
        kinds = [
            "compound" if depth > 0 and self.chance(0.4) else "statement" for _ in range(count)
        ]
        text = "\n".join(self.phrase(kind, depth) for kind in kinds)
        self.is_in_loop = outer
        return text

    def choose(self, options):
        return self.fill(self.random.choice(options.split(" | ")), 1)

    def without(self, features, *bodies):
        """One of the bodies, written with no call to these functions, so that none recurses."""
        kept, self.features = self.features, [f for f in self.features if f not in features]
        text = self.fill(self.random.choice(bodies), 1)
        self.features = kept
        return text

    def function(self, name, body):
        used, firsts = names_in(body), self.locals
        starts = [f"{name} = {self.choose(firsts[name])}" for name in firsts if name in used]
        return define(f"{name}({self.parameters})", "\n".join([*starts, body]))

    def main(self):
        calls, body = [rf"\b{CALLEES[name]}\b" for name in self.features if name in CALLEES], ""
        while not (body and all(re.search(call, body) for call in calls)):
            body = self.fill(self.random.choice(self.subject.get("BODIES", self.grammar.BODIES)), 2)
        if "closure" in self.features:
            inner = self.without({"closure", "calls"}, "<block>\nreturn y + <num>")
            body = f"{define('f(y)', inner, self.variables)}\n{body}"
        used = sorted(names_in(body) & (self.variables | {"f"}))
        results = [name for name in used if self.chance(0.8)]  # the rest are dead at the end
        return self.function("main", f"{body}\nreturn [{', '.join(results)}]")

    def scenario(self):
        arguments, changes = self.grammar.ARGUMENTS, self.grammar.CHANGES
        lines = [f"{name} = {self.choose(options)}" for name, options in arguments.items()]
        for number in range(self.random.choice([2, 2, 3])):
            if number and self.chance(0.7):
                lines += [self.choose(changes) for _ in range(self.random.choice([1, 1, 2]))]
            if "change" in self.subject:
                lines.append(self.choose(self.subject["change"]))
            lines.append(f"call({getattr(self.grammar, 'CALLED', 'main')}, {self.parameters})")
        return define("scenario(call)", "\n".join(lines))

    def program(self):
        while True:
            try:
                compile(text := self.attempt(), "<generated>", "exec")
            except SyntaxError:  # as for an assignment expression in a comprehension's iterable
                continue
            return text

    def attempt(self):
        parts = [self.grammar.PREAMBLE] if hasattr(self.grammar, "PREAMBLE") else []
        if "generator" in self.features:
            body = self.without(
                CALLEES,
                "for i in range(n):\n    <pass>\n    yield <num>",
                "yield <num>\n<block>\nyield from <items>",
                "try:\n    yield <num>\n    <block>\n    yield <num>\nfinally:\n    <statement>",
            )
            parts.append(self.function("stream", body))
        if "helper" in self.features:
            body = self.without(CALLEES, "<block>\nreturn <num>", "<loop>\nreturn <num>")
            decorator = "@jit\n" * self.chance(0.1)
            parts += [decorator + self.function("helper", body), "Body.helper = helper"]
        decorator = "@jit(dynamic=True)" if self.chance(0.15) else "@jit"
        return "\n".join([*parts, decorator, self.main(), self.scenario()]) + "\n"
