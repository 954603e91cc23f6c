"""The part of CloudWatch's metric math that gives one value for one period. None is a missing value."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from steady_ecs_sandbox.protocol import AwsError

_WORDS = {"&&": " and ", "||": " or ", "AND": "and", "OR": "or"}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda left, right: left / right if right else None,  # A division by zero drops the value.
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_OF_SEVERAL: dict[str, Callable[[list[float]], float]] = {"MAX": max, "MIN": min, "SUM": sum}

Values = Callable[[str], float | None]


def evaluate(expression: str, value_of: Values) -> float | None:
    """`value_of` gives the value of another query of the alarm, by its id."""
    try:
        tree = ast.parse(
            re.sub(r"&&|\|\||\bAND\b|\bOR\b", lambda found: _WORDS[found[0]], expression), mode="eval"
        )
    except SyntaxError:
        raise AwsError("ValidationError", f"Error in expression '{expression}': Invalid syntax") from None
    return _value(tree.body, value_of)


def _value(node: ast.expr, value_of: Values) -> float | None:
    def of(*nodes: ast.expr) -> list[float | None]:
        return [_value(one, value_of) for one in nodes]

    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name):
            return value_of(name)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
            # Beside a value, a missing one counts as 0.
            values = of(left, right)
            result = None if values == [None, None] else _OPERATORS[type(sign)](*(one or 0 for one in values))
            return None if result is None else float(result)
        case ast.BoolOp(sign, operands):
            return float((all if isinstance(sign, ast.And) else any)(of(*operands)))
        case ast.Call(ast.Name("FILL"), [series, filler]):
            return next((one for one in of(series, filler) if one is not None), None)
        case ast.Call(ast.Name("IF"), [condition, then, *otherwise]):
            holds, first, second, *_ = *of(condition, then, *otherwise), None
            return first if holds else second
        case ast.Call(ast.Name(name), [ast.List(items)]) if name in _OF_SEVERAL:
            present = [one for one in of(*items) if one is not None]
            return _OF_SEVERAL[name](present) if present else None
    raise AwsError("NotImplemented", f"Not in the sandbox: the metric math {ast.unparse(node)}")
