"""Writes docs/reference.md from the package's source: `.venv/bin/python tests/docs/reference.py`.

It reads syntax trees, because the docstring of a TypedDict's key does not exist at run time.
"""

import ast
import inspect
import re
import sys
import textwrap
import typing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pulumi

import steady_ecs
from steady_ecs.resources.arguments import values

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
PUBLIC = {name: getattr(steady_ecs, name) for name in steady_ecs.__all__}

INTRODUCTION = """\
# Reference

<!-- Generated. Edit the docstrings, then run: .venv/bin/python tests/docs/reference.py -->

Everything here is imported from `steady_ecs`. A component is called as `Component(name, opts=None, **arguments)`,
and its arguments are typed as `<Component>Args`. Nested arguments are plain dictionaries: in their tables, `a.b` is
the key `b` of `a`, `a[].b` that of each item of a list, and `a.*.b` that of each value of a dictionary. The column
Output says whether an argument can be a Pulumi Output: "yes", or "inside" if only its items can. The outputs of a
`Service` resolve only when its rollout has succeeded, so whatever uses them waits for it.

Commands have `--help`, and are described in [Pipelines](pipelines.md), [Applications](applications.md),
[Operating](operating.md), [History](history.md), [Retention and audit](retention.md) and [Adoption](adoption.md).
[Automation](automation.md) describes `steady_ecs.automation`."""

PARTS = """\
## Parts

A `Service` makes these, and holds them as attributes. They are exported for type annotations."""


@dataclass
class Field:
    name: str
    annotation: ast.expr
    doc: str
    owner: type


def page():
    components = sorted(_public(_is_component), key=lambda found: found is not steady_ecs.Service)
    headings = [found.__name__ for found in components] + ["Nested arguments", "Parts", "Functions", "Errors"]
    parts = [[f"`{part.__name__}`", _attributes(_resources_of(part)), _doc(part)] for part in _parts()]
    blocks = [
        INTRODUCTION,
        " · ".join(_link(heading) for heading in headings),
        *map(_component, components),
        "## Nested arguments",
        *(_section("###", found, _argument_table(found)) for found in _with_own_table()),
        PARTS,
        _table(["Part", "Attributes", "Meaning"], parts),
        "## Functions",
        *map(_function, _public(inspect.isfunction)),
        "## Errors",
        _table(["Error", "Meaning"], [[f"`{error.__name__}`", _doc(error)] for error in _public(_is_error)]),
    ]
    return "\n\n".join(blocks) + "\n"


def _public(is_wanted):
    return [found for found in PUBLIC.values() if is_wanted(found)]


def _is_component(found):
    return inspect.isclass(found) and issubclass(found, pulumi.ComponentResource)


def _is_error(found):
    return inspect.isclass(found) and issubclass(found, Exception)


def _parts():
    others = (_is_component, _is_error, typing.is_typeddict)
    return [found for found in _public(inspect.isclass) if not any(is_one(found) for is_one in others)]


def _arguments_of(component):
    return PUBLIC[f"{component.__name__}Args"]


def _nested_in(key):
    """The dictionary type that a key takes, if any."""
    names = [node.id for node in ast.walk(key.annotation) if isinstance(node, ast.Name)]
    return next((PUBLIC[name] for name in names if typing.is_typeddict(PUBLIC.get(name))), None)


@cache
def _with_own_table():
    """The dictionaries that a component takes directly. Deeper ones are listed under the key that takes them."""
    taken = {_nested_in(key) for found in _public(_is_component) for key in _keys(_arguments_of(found))}
    return _public(lambda found: found in taken)


def _component(component):
    arguments, fields = _arguments_of(component), _fields(component)
    if arguments is steady_ecs.TaskDefinitionArgs:
        names = ", ".join(f"`{key.name}`" for key in _keys(arguments))
        taken = _wrapped(f"It takes these arguments of {_link('Service')}: {names}.")
    else:
        taken = _argument_table(arguments)
    if any(field.doc for field in fields):
        return _section("##", component, taken, _attribute_table(fields))
    return _section("##", component, taken, _wrapped(f"Its attributes are {_attributes(fields)}."))


def _wrapped(text):
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)


def _function(function):
    node = _tree(function)
    signature = f"{node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"
    return f"### {node.name}\n\n`{signature}`\n\n{_doc(function)}"


def _section(level, found, *blocks):
    return "\n\n".join(filter(None, [f"{level} {found.__name__}", _doc(found), *blocks]))


def _doc(found):
    text = ast.get_docstring(_tree(found)) or ""
    return re.sub(r" ?`\w+Args` documents the arguments\.", "", text).replace("\n\n ", "\n\n")


@cache
def _tree(found):
    return ast.parse(inspect.getsource(found)).body[0]


def _fields(owner):
    # Some attributes are declared under `if TYPE_CHECKING`.
    body = [one for node in _tree(owner).body for one in (node.body if isinstance(node, ast.If) else [node])]
    return [
        Field(
            node.target.id, node.annotation, after.value.value if isinstance(after, ast.Expr) else "", owner
        )
        for node, after in zip(body, [*body[1:], None], strict=True)
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_")
    ]


def _keys(arguments):
    """With those that it inherits. Required keys come first."""
    module = vars(sys.modules[arguments.__module__])
    bases = [module[base.id] for base in _tree(arguments).bases if base.id != "TypedDict"]
    keys = [*_fields(arguments), *(key for base in bases for key in _keys(base))]
    return sorted(keys, key=lambda key: not _is_required(key))


def _is_required(key):
    return ast.unparse(key.annotation).startswith("Required[")


def _resources_of(part):
    """A part's public attributes: those that hold resources or other parts, wherever they are declared."""
    found = {field.name: field for field in _fields(part)}
    for node in ast.walk(_tree(part)):
        match node:
            case ast.AnnAssign(ast.Attribute(ast.Name("self"), name), annotation):
                found.setdefault(name, Field(name, annotation, "", part))
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], ast.Call(annotation)):
                found.setdefault(name, Field(name, annotation, "", part))
    holds = re.compile(rf"\b(aws\.|pulumi\.CustomResource|({'|'.join(PUBLIC)})\b)")
    return [
        field
        for field in found.values()
        if not field.name.startswith("_") and holds.search(ast.unparse(field.annotation))
    ]


def _argument_table(arguments):
    return _table(["Argument", "Type", "Output", "Default", "Meaning"], list(_argument_rows(arguments)))


def _argument_rows(arguments, prefix=""):
    for key in _keys(arguments):
        meaning, default = _meaning_and_default(key)
        kind, inner = _type(key.annotation, key.owner), _nested_in(key)
        row = [f"`{prefix}{key.name}`", kind, _takes_output(key.annotation), default]
        if inner is None or inner in _with_own_table():
            yield [*row, meaning]
        else:
            yield [*row, f"{meaning} {_doc(inner)}"]
            each = "[]" if kind.startswith("list of") else ".*" if kind.startswith("dict of") else ""
            yield from _argument_rows(inner, f"{prefix}{key.name}{each}.")


def _attributes(fields):
    return ", ".join(f"`{field.name}` ({_type(field.annotation, field.owner)})" for field in fields)


def _attribute_table(fields):
    rows = [[f"`{field.name}`", _type(field.annotation, field.owner), field.doc] for field in fields]
    return _table(["Attribute", "Type", "Meaning"], rows)


def _table(header, rows):
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    lines = ["| " + " | ".join(_cell(row[index]) for index in used) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(used), *lines[1:]])


def _cell(text):
    # Quoted text becomes code, or Markdown would take "<name>" for HTML and "*" for emphasis.
    return re.sub(r'"[^"]*"', r"`\g<0>`", " ".join(text.split())).replace("|", r"\|")


def _meaning_and_default(key):
    if _is_required(key):
        return key.doc, "**required**"
    is_switch = _type(key.annotation, key.owner) == "bool"
    if found := re.fullmatch(r"(.*?)Default(?:, ([^:]+))?: (.*)\.", key.doc, re.DOTALL):
        meaning, condition, default = found.groups()
        default, _, more = default.partition(". ")
        if is_switch and not default.startswith(("True", "False")):
            condition = "False"
        return meaning + (f"{more}." if more else ""), f"{condition}: {default}" if condition else default
    if found := re.search(r'("\w+")(?: \(|, the )default', key.doc):
        return key.doc, found[1]
    if "default:" in key.doc.lower():
        raise ValueError(f"{key.owner.__name__}.{key.name}: end its docstring with 'Default: ....'")
    return key.doc, "False" if is_switch else "none"


@cache
def _aliases():
    body = ast.parse(inspect.getsource(values)).body
    return {node.targets[0].id: node.value for node in body if isinstance(node, ast.Assign)}


def _type(node, owner):
    match node:
        case ast.Subscript(ast.Name("Input" | "Required"), inner):
            return _type(inner, owner)
        case ast.Subscript(ast.Name("Sequence" | "list"), item):
            return f"list of {_grouped(item, owner)}"
        case ast.Subscript(ast.Name("Mapping" | "dict"), ast.Tuple([_, item])):
            return "dict" if ast.unparse(item) == "Any" else f"dict of {_grouped(item, owner)}"
        case ast.Subscript(ast.Name("Literal"), choices):
            values = ast.literal_eval(choices)
            return _choices(values if isinstance(values, tuple) else [values])
        case ast.BinOp(left, _, right):
            return f"{_type(left, owner)} or {_type(right, owner)}"
        case ast.Name("str" | "int" | "float" | "bool") | ast.Constant():
            return ast.unparse(node)
        case ast.Name(name) if name in _aliases():
            return _type(_aliases()[name], owner)
        case ast.Name(name):
            found = vars(sys.modules[owner.__module__])[name]
            is_literal = typing.get_origin(found) is typing.Literal
            return _choices(typing.get_args(found)) if is_literal else _mention(found)
    return f"`{ast.unparse(node)}`"


def _mention(found):
    if _is_component(found) or found in _with_own_table():
        return _link(found.__name__)
    return f"[{found.__name__}](#parts)" if found in _parts() else f"`{found.__name__}`"


def _grouped(node, owner):
    text = _type(node, owner)
    return f"({text})" if " or " in text or ", " in text else text


def _choices(values):
    return ", ".join(f'"{value}"' if isinstance(value, str) else str(value) for value in values)


def _takes_output(node):
    text = ast.unparse(node).removeprefix("Required[")
    for name, value in _aliases().items():
        text = re.sub(rf"\b{name}\b", ast.unparse(value), text)
    return "yes" if text.startswith("Input[") else "inside" if re.search(r"Input\[|\bAny\b", text) else ""


def _link(heading):
    return f"[{heading}](#{heading.lower().replace(' ', '-')})"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
