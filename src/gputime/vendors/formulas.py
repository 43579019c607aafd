"""Metrics as arithmetic on counters."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


class Metric(NamedTuple):
    formula: str
    unit: str
    meaning: str

    @property
    def inputs(self) -> list[str]:
        """The counters: PerfWorks's have two underscores, and AMD's begin with their block."""
        return re.findall(r"[\w.]+__[\w.]+|\b[A-Z][A-Z0-9]+_\w+", self.formula)


def computed(formula: str, value_named: Callable[[str], Any]) -> Any:
    """Over numbers or arrays. None if an input is."""

    def value_of(node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp):
            left, right = value_of(node.left), value_of(node.right)
            return None if left is None or right is None else _OPERATORS[type(node.op)](left, right)
        return node.value if isinstance(node, ast.Constant) else value_named(ast.unparse(node))

    return value_of(ast.parse(formula, mode="eval").body)
