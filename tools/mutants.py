"""The ways to weaken a module, and probes that tell which tests each of them could affect."""

import ast
import copy
from collections import Counter
from typing import NamedTuple

_MOVED = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_SWAPPED = {"min": "max", "max": "min", "any": "all", "all": "any"}
_CHECKS = ("require", "refuse", "check", "judge", "authenticate", "expect")
_DEFAULTS = ("()", "[]", "{}", "''", "0", "None")  # as in `rules or ()`, which checks nothing
_WORDING = ("__repr__", "__str__", "_detail", "_unit")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Mutant(NamedTuple):
    function: str
    change: str  # with `function`, its name: no line number and no message text
    top: ast.stmt  # the module's statement that holds it
    node: ast.AST
    replacement: ast.AST
    trigger: tuple  # what a probe must see in a test for the change to matter there

    @property
    def name(self):
        return f"{self.function}: {self.change}"

    def tree(self):
        return copy.deepcopy(self.top, {id(self.node): self.replacement})


def _place(path, node):
    return f"{path} {type(node).__name__} {node.lineno}:{node.col_offset}:{node.end_col_offset}"


def _text(node):
    text = ast.unparse(node)
    return text if len(text) <= 90 else text[:87] + "..."


def _callee(node):
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _is_check(node):
    name = _callee(node.value) if isinstance(node, ast.Expr) else ""
    return name.rpartition(".")[2].lstrip("_").startswith(_CHECKS)


def _changes(node, returns, guard):
    """Yield the change in words, the node, its replacement, the node to watch, and for what."""
    if isinstance(node, ast.Raise):
        yield f"delete raise {guard}".strip(), node, ast.Pass(), node, "reached"
    elif _is_check(node):
        yield f"delete call {_callee(node.value)}", node, ast.Pass(), node, "raised"
    elif isinstance(node, ast.Return) and node.value:
        value = node.value
        if returns == "bool" and _text(value) != "True":
            where = f" {guard}" if isinstance(value, ast.Constant) else ""
            change = f"return True for {_text(value)}{where}".strip()
            yield change, value, ast.Constant(True), value, False
        elif returns.endswith("| None") and not isinstance(value, ast.Constant):
            yield f"return None {guard}".strip(), value, ast.Constant(None), value, "reached"
    elif isinstance(node, ast.BoolOp):
        is_or = isinstance(node.op, ast.Or)
        for side in node.values:
            if _text(side) in _DEFAULTS:
                continue
            rest = [other for other in node.values if other is not side]
            new = ast.BoolOp(node.op, rest) if rest[1:] else rest[0]
            event = "reached" if isinstance(side, ast.JoinedStr) else is_or
            yield f"drop {'or' if is_or else 'and'} {_text(side)}", node, new, side, event
    elif isinstance(node, ast.Compare):
        sides = [node.left, *node.comparators]
        for at, op in enumerate(node.ops):
            if type(op) in _MOVED:
                ops = [_MOVED[type(op)]() if other == at else o for other, o in enumerate(node.ops)]
                new = ast.Compare(node.left, ops, node.comparators)
                yield f"move boundary to {_text(new)}", node, new, node, f"equal {at}"
            if len(node.ops) == 2:
                new = ast.Compare(sides[at], [op], [sides[at + 1]])
                yield f"keep only {_text(new)}", node, new, node, False
    elif _callee(node) in _SWAPPED:
        new = ast.Name(_SWAPPED[node.func.id], ast.Load())
        yield f"use {new.id} in {_text(node)}", node.func, new, node, "reached"
    conditions = node.ifs if isinstance(node, ast.comprehension) else []
    for test in [node.test] if isinstance(node, ast.If | ast.IfExp | ast.While) else conditions:
        yield f"negate {_text(test)}", test, ast.UnaryOp(ast.Not(), test), test, "reached"


def _walk(node, names=(), returns=None, guard=""):
    """Yield each change inside a function. `returns` is None outside any."""
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        if getattr(node, "name", None) in _WORDING:
            return
        if returns is None:
            names += (getattr(node, "name", "lambda"),)
        if isinstance(node, _FUNCTIONS):
            returns = ast.unparse(node.returns) if getattr(node, "returns", None) else ""
        for child in node.body if isinstance(node.body, list) else [node.body]:
            yield from _walk(child, names, returns)
        return
    if returns is not None:
        yield from ((".".join(names), *change) for change in _changes(node, returns, guard))
    if isinstance(node, ast.Raise | ast.JoinedStr):  # the rest is a message
        return
    for child in ast.iter_child_nodes(node):
        inner = guard
        if isinstance(node, ast.If):
            inner = f"{'unless' if child in node.orelse else 'if'} {_text(node.test)}"
        elif isinstance(node, ast.ExceptHandler) and node.type:
            inner = f"on {_text(node.type)}"
        yield from _walk(child, names, returns, inner)


def mutants_in(path, module):
    found, seen = [], Counter()
    for top in module.body:
        for function, change, node, new, watched, event in _walk(top):
            seen[function, change] += 1
            if seen[function, change] > 1:
                change += f" #{seen[function, change]}"
            trigger = _place(path, watched), event
            found.append(Mutant(f"{path}::{function}", change, top, node, new, trigger))
    return found


class Probes:
    """Collects the triggers that probed code meets. That code calls it `_probes_`."""

    def __init__(self):
        self.seen, self._left = set(), {}

    def value(self, place, value):
        self.seen.update(((place, "reached"), (place, bool(value))))
        return value

    def side(self, place, at, value):
        if at and self._left[place] == value:
            self.seen.add((place, f"equal {at - 1}"))
        self._left[place] = value
        return value

    def mark(self, place, event):
        self.seen.add((place, event))


def probed(path, module, mutants):
    """A copy of `module` that behaves the same and reports the triggers of `mutants`."""
    watched = {mutant.trigger[0] for mutant in mutants}

    def probe(method, *args):
        args = [arg if isinstance(arg, ast.AST) else ast.Constant(arg) for arg in args]
        target = ast.Attribute(ast.Name("_probes_", ast.Load()), method, ast.Load())
        return ast.Call(target, args, [])

    class Prober(ast.NodeTransformer):
        def visit(self, node):
            place = _place(path, node) if isinstance(node, ast.expr | ast.stmt) else None
            self.generic_visit(node)
            if place not in watched:
                return node
            if isinstance(node, ast.Raise):
                return [ast.Expr(probe("mark", place, "reached")), node]
            if isinstance(node, ast.Expr):
                note = [ast.Expr(probe("mark", place, "raised")), ast.Raise()]
                return ast.Try([node], [ast.ExceptHandler(None, None, note)], [], [])
            if isinstance(node, ast.Compare) and any(type(op) in _MOVED for op in node.ops):
                sides = enumerate([node.left, *node.comparators])
                node.left, *node.comparators = (probe("side", place, *side) for side in sides)
            return probe("value", place, node)

    return Prober().visit(copy.deepcopy(module))
