"""Validates values from a pipeline file against an option model, keeping the path to each problem."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bucketline.core.caller import Caller
from bucketline.core.errors import UsageError
from bucketline.core.options import Options, did_you_mean
from bucketline.pipeline.config.scope import Unknown
from bucketline.pipeline.config.values import leaves

OptionsT = TypeVar("OptionsT", bound=Options)
Steps = tuple[str | int, ...]

_OTHER_WORDS = {
    "key": ("url", "uri", "path", "prefix", "name", "object", "object_key", "pattern"),
    "source": ("from", "src", "input"),
    "dest": ("to", "dst", "destination", "target", "output"),
    "data": ("content", "body", "text"),
    "if_exists": ("overwrite",),
}


@dataclass(frozen=True)
class Problem:
    path: Steps
    cause: str
    is_about_key: bool = False

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.cause}" if self.path else self.cause


class Invalid(UsageError):
    """While checking, it has no problems if nothing but values that are still unknown failed."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(" ".join(map(str, self.problems)))


def unknown_option(path: Steps, choices: list[str]) -> Problem:
    spelt = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", str(path[-1])).lower()
    usual = (name for name, words in _OTHER_WORDS.items() if spelt in words and name in choices)
    return Problem(path, "There is no such option." + did_you_mean(next(usual, spelt), choices), is_about_key=True)


def validated(model: type[OptionsT], values: Mapping[str, Any], base: Path) -> OptionsT:
    """Raises Invalid. An option without a value counts as left out."""
    values = {name: _plain(value) for name, value in values.items() if value is not None}
    try:
        return model.model_validate(values, context={"base": base})
    except ValidationError as invalid:
        errors = invalid.errors()
    problems: dict[Steps, Problem] = {}
    for problem in filter(None, (_problem(error, model, values) for error in errors)):
        problems.setdefault(problem.path, problem)
    if not problems:  # Without the unknown options, it still says where the node goes.
        unknown = {name for error in errors for name in error["loc"][:1]}
        with suppress(ValidationError):
            return model.model_validate(
                {name: values[name] for name in values.keys() - unknown}, context={"base": base}
            )
    # A union fails once for each member; the member that got furthest says what is wrong.
    outer = {path[:length] for path in problems for length in range(1, len(path))}
    raise Invalid(problem for path, problem in problems.items() if path not in outer)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, str) and not isinstance(value, Unknown) else value


def _problem(error: ErrorDetails, model: type[Options], values: Mapping[str, Any]) -> Problem | None:
    path, value = _follow(values, error["loc"])
    if error["type"] == "extra_forbidden":
        inner = model.model_fields.get(str(error["loc"][0]))
        choices = _inner_names(inner.annotation) if inner and error["loc"][1:] else list(model.model_fields)
        return unknown_option(path if path[-1:] == error["loc"][-1:] else (*path, error["loc"][-1]), choices)
    if error["type"] == "missing":
        return Problem((*path, error["loc"][-1]), "This option is required.")
    if any(isinstance(leaf, Unknown) for leaf in leaves(value)):
        return None
    cause = error["msg"].removeprefix("Value error, ").rstrip(".") + "."
    if error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", cause)
        cause += did_you_mean(str(error["input"]).lower(), choices) or did_you_mean(str(error["input"]), choices)
    named, _, rest = cause.partition(": ")
    path, cause = ((named,), rest) if not path and named in model.model_fields else (path, cause)
    return Problem(path, Caller("yaml", model).spell(cause))


def _follow(value: Any, location: Steps) -> tuple[Steps, Any]:
    """The steps of pydantic's location that exist in the input; the others name members of unions."""
    path = []
    for step in location:
        if isinstance(value, dict) and isinstance(step, int) and step < len(value):
            step = list(value)[step]  # The model took a mapping as a list, as `fields` does.
        if step in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()):
            path.append(step)
            value = value[step]
    return tuple(path), value


def _inner_names(annotation: Any) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, Options):
        return list(annotation.model_fields)
    return [name for member in get_args(annotation) for name in _inner_names(member)]
