"""The text of docs/reference/python.md."""

import ast
import inspect
import itertools
from collections.abc import Callable, Iterable

from bucketline import errors
from bucketline.core.options import Options
from bucketline.core.results import Result
from scripts.public_api import Parameter, Signature, result_types, signatures
from scripts.type_text import TypeText

INTRODUCTION = """# Python API

This page is generated from the option models by `scripts/generate_docs.py`.

Every name here is an attribute of `bucketline`, as is `__version__`. Each [command](commands.md) is a function. The
arguments before the `*` may be given by position, and the others are keywords. A duration is a number of seconds, a
`timedelta` or text such as `"10m"`. A size is a number of bytes or text such as `"64MB"`. Wherever a `Connection`,
`Location` or `Credentials` is taken, a mapping of its arguments is taken too.

A wrong argument raises `UsageError` before anything is touched. Work on many files carries on past one that fails, and
logs only that something failed: the cause is in the [result](#results), whose `raise_for_failure()` raises it. Under
`watch`, which returns no round's result, each cause goes to the logger `bucketline.failures`.
"""
RESULTS = """## Results

Every result has `to_dict()`, which gives what `--json` prints, `failure()`, which gives the error or None, and
`raise_for_failure()`.
"""
ERRORS = """## Errors

These are in `bucketline.errors`. The `partial` of an error is the result of what was finished before it, or None.
"""
_METHODS = ("write", "flush", "close", "finish", "transaction", "at")

SharedTitle = Callable[[type[Options]], str | None]


def markdown_table(*rows: Iterable[str]) -> str:
    head, *body = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def python_page(shared_title: SharedTitle) -> str:
    types = TypeText()
    found = signatures(types)
    shared: dict[str, dict[str, Parameter]] = {}
    parts = [INTRODUCTION]
    for is_class, group in itertools.groupby(found, lambda each: each.returns is None):
        parts.append("## Classes\n" if is_class else "## Functions\n")
        for signature in group:
            own, titles = [], {}
            for each in signature.parameters:
                if title := shared_title(each.owner):
                    shared.setdefault(title, {})[each.name] = each
                    titles[f"[{title.lower()}](#{title.lower()})"] = None
                else:
                    own.append(each)
            parts += [f"### {signature.name}\n", _call(signature, types), f"{signature.doc}\n", _arguments(own)]
            parts += [f"It also takes these options: {', '.join(titles)}.\n"] if titles else []
            parts += _methods(signature.code) if is_class else []
    parts.append("## Shared options\n")
    for title, parameters in shared.items():
        parts += [f"### {title}\n", _arguments(parameters.values())]
    parts.append(RESULTS)
    for result in result_types(found):
        parts += [f"### {result.__name__}\n", *([f"{result.__doc__}\n"] if result.__doc__ else [])]
        parts.append(_attributes(result, types))
    return "\n".join([*parts, ERRORS, _errors()])


def _call(signature: Signature, types: TypeText) -> str:
    positional = [each for each in signature.parameters if each.argument.is_positional]
    words = [f"[{each.name}]" if each.default else each.name for each in positional]
    returns = f" -> {types.of(signature.returns)}" if signature.returns else ""
    return f"```text\nbucketline.{signature.name}({', '.join([*words, '*', '...'])}){returns}\n```\n"


def _arguments(parameters: Iterable[Parameter]) -> str:
    rows = (
        [
            f"`{each.name}`",
            f"`{each.type}`",
            f"`{each.default}`" if each.default else "",
            (each.argument.field.description or "").replace("*", r"\*"),
        ]
        for each in parameters
    )
    return markdown_table(["Argument", "Type", "Default", "Meaning"], *rows)


def _methods(kind: type) -> list[str]:
    rows = []
    for name in (name for name in _METHODS if hasattr(kind, name)):
        _, *parameters = inspect.signature(method := getattr(kind, name)).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        rows.append([f"`{name}{bare}`", " ".join(method.__doc__.split())])
    return [markdown_table(["Method", "Meaning"], *rows)] if rows else []


def _attributes(result: type[Result], types: TypeText) -> str:
    notes = {}
    for owner in (base for base in reversed(result.__mro__) if issubclass(base, Result)):
        for line, following in itertools.pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
            if isinstance(line, ast.AnnAssign) and isinstance(following, ast.Expr):
                notes[line.target.id] = " ".join(following.value.value.split())
    fields = result.model_fields.items()
    rows = ([f"`{name}`", f"`{types.of(field.annotation)}`", notes.get(name, "")] for name, field in fields)
    return markdown_table(["Attribute", "Type", "Note"], *rows)


def _errors() -> str:
    kinds = (getattr(errors, name) for name in errors.__all__)
    rows = ([f"`{each.__name__}`", f"`{each.__base__.__name__}`", f"`{each.code}`", each.__doc__] for each in kinds)
    return markdown_table(["Error", "Base", "Code", "Meaning"], *rows)
