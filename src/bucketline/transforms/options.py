"""The options that select, rename and type a record's fields."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from bucketline.core.options import COMMON, Flag, Options, Texts, did_you_mean
from bucketline.records.paths import QUOTED, Steps, parse_path, quote, unquote
from bucketline.records.type_names import SIZED_DECIMAL, TYPES

LINEAGE = ("_source_file", "_source_generation", "_source_row", "_source_member")

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]

_FLAG = re.compile(rf"({QUOTED}|[^=:]+)(?:=(.+)|(:.*))?", re.DOTALL)
_PATH_AND_SETTINGS = re.compile(rf"((?:{QUOTED}|[^:])*)(?::(.*))?", re.DOTALL)


class FieldSpec(Options):
    """One field of the records that come out."""

    name: str = Field(min_length=1, description="The field's name in the output.")
    path: str | None = Field(default=None, min_length=1, description="Where its value is. By default, its name.")
    type: str | None = Field(
        default=None, description=f"One of {', '.join(TYPES)} or decimal(P,S). By default the value stays as it is."
    )
    default: JsonValue | Decimal | datetime | date = Field(
        default=None, description="Stands in for a missing or blank value."
    )
    required: bool = Field(default=False, description="A record without a value is a bad row.")
    optional: bool = Field(default=False, description="A file may lack the path altogether; the field is then null.")
    date_order: DateOrder | None = Field(default=None, description="Overrides date_order for this field.")
    decimal_mark: DecimalMark | None = Field(default=None, description="Overrides decimal_mark for this field.")

    @field_validator("type")
    @classmethod
    def _known_type(cls, given: str | None) -> str | None:
        if given is None:
            return None
        name = given.lower().replace(" ", "")
        if size := SIZED_DECIMAL.fullmatch(name):
            if not (1 <= int(size[1]) <= 76 and int(size[2]) <= int(size[1])):
                raise ValueError(f"{given} needs a precision from 1 to 76, and a scale no larger than that")
        elif name not in TYPES:
            raise ValueError(
                f"{given!r} is not a type.{did_you_mean(name, TYPES)} The types are {', '.join(TYPES)}. "
                "Put a name that holds a colon in double quotes"
            )
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.required and self.may_be_absent:
            raise ValueError(f"{self.name} is required, so it cannot also be optional or have a default")
        self.steps()
        if self.default is not None:
            self.default_text()
        return self

    @property
    def may_be_absent(self) -> bool:
        return self.optional or self.default is not None

    def steps(self) -> Steps:
        return parse_path(self.path or self.name)

    def default_text(self) -> str:
        from bucketline.transforms.typed_values import default_text  # It loads Arrow.

        return default_text(self.default, self.label(), self.type, self.decimal_mark, self.date_order)

    def label(self) -> str:
        return quote(self.name)


def _from_text(name: str, text: str) -> dict[str, Any]:
    """The field that `PATH:TYPE:SETTING...` describes."""
    match = _PATH_AND_SETTINGS.fullmatch(text)
    assert match
    spec: dict[str, Any] = {"name": name, "path": match[1].strip() or None}
    # A default comes last and takes the rest, since a time or a URL holds colons.
    settings, has_default, default = f":{match[2] or ''}".partition(":default=")
    if has_default:
        spec["default"] = default
    for word in filter(None, map(str.strip, settings.split(":"))):
        if word in ("required", "optional"):
            spec[word] = True
        elif word in ("dmy", "mdy", "ymd"):
            spec["date_order"] = word
        elif word in ("point", "comma"):
            spec["decimal_mark"] = word
        elif "type" in spec:
            raise ValueError(
                f"{word!r} cannot follow {spec['type']!r} in {text!r}. After the type come required, "
                "optional, dmy, mdy, ymd, point, comma or default=VALUE. "
                "Put a name that holds a colon in double quotes"
            )
        else:
            spec["type"] = word
    return spec


def _from_flag(flag: str) -> dict[str, Any]:
    if not (match := _FLAG.fullmatch(flag)):
        raise ValueError(f"{flag!r} is not a field. Write NAME=PATH:TYPE, where PATH and TYPE are optional")
    return _from_text(unquote(match[1].strip()), match[2] or match[3] or "")


def _from_entry(name: str, entry: object) -> object:
    if isinstance(entry, Mapping):
        return {**entry, "name": name}
    return _from_text(name, entry or "") if isinstance(entry, str | None) else entry


def _listed(fields: object) -> object:
    if isinstance(fields, Mapping):
        return [_from_entry(name, entry) for name, entry in fields.items()]
    if isinstance(fields, str):
        return [_from_flag(fields)]
    if isinstance(fields, list | tuple):
        return [_from_flag(field) if isinstance(field, str) else field for field in fields]
    return [] if fields is None else fields


def _distinct(fields: Any) -> Any:
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            raise ValueError(f"{count} fields are named {quote(name)}. Give each its own name")
    return fields


def _known_zone(name: str | None) -> str | None:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(str(name), sorted(available_timezones()))
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin or UTC.{hint}") from None


Fields = Annotated[
    list[FieldSpec],
    BeforeValidator(_listed, json_schema_input_type=list[str | FieldSpec] | dict[str, str | dict[str, Any] | None]),
    AfterValidator(_distinct),
    Flag(name="--field", metavar="NAME=PATH:TYPE"),
]


class FieldOptions(Options):
    heading = "mapping fields"

    fields: Annotated[Fields, COMMON] = Field(
        default=[],
        description="Keep only these fields, each renamed and typed as NAME=PATH:TYPE. "
        "Add :required, :optional or :default=VALUE.",
    )
    date_order: DateOrder | None = Field(
        default=None,
        description="How typed fields read a date such as 03/04/2026. By default the column's values decide.",
    )
    decimal_mark: DecimalMark | None = Field(
        default=None,
        description="The decimal mark of typed fields, which settles a number such as 1,234. "
        "By default the column's values decide.",
    )
    null_values: Annotated[Texts, Flag(name="--null-value", metavar="TEXT")] = Field(
        default=[], description="Text, such as NA, that means no value in a typed field other than a string."
    )
    timezone: Annotated[str | None, AfterValidator(_known_zone), Flag(metavar="ZONE")] = Field(
        default=None,
        description="The zone, such as Europe/Berlin or UTC, of datetime fields whose values name none.",
    )
    lineage: bool = Field(
        default=False,
        description="Add _source_file, _source_generation and _source_row to each record, and _source_member in a zip.",
    )

    @model_validator(mode="after")
    def _lineage_names_are_free(self) -> Self:
        if self.lineage and (taken := [field.name for field in self.fields if field.name in LINEAGE]):
            raise ValueError(f"--lineage adds {taken[0]} itself. Give that field another name")
        return self
