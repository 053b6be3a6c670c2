"""How a file's bytes become records."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from bucketline.core.options import COMMON, NO_FLAG, ByteSize, Flag, LocalPath, Options, base_folder

DEFAULT_EXPANDED_SIZE = 64 << 30
ARMOUR = "-----BEGIN PGP"

_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}


def _listed(value: object) -> object:
    """The command line gives names as `a,b,c`, in one flag or several."""
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


class ParsingOptions(Options):
    heading = "reading files"

    delimiter: Annotated[str | None, Flag(metavar="CHAR")] = Field(
        default=None,
        description="The CSV delimiter: one character, or comma, semicolon, tab, pipe or space. Detected if not set.",
    )
    encoding: Annotated[str | None, Flag(metavar="NAME")] = Field(
        default=None, description="The encoding of text files, such as cp1252 or utf-16. UTF-8 if not set."
    )
    columns: Annotated[
        list[str] | None,
        BeforeValidator(_listed, json_schema_input_type=list[str] | str | None),
        Flag(metavar="A,B,C"),
    ] = Field(default=None, description="Column names for a CSV file or sheet that has no header row.")
    skip_lines: int | None = Field(
        default=None,
        ge=0,
        description="How many lines of a CSV file, or rows of a sheet, stand above the table. Detected if not set.",
    )
    keep_totals: bool = Field(
        default=False, description="Read a closing row of totals in a CSV file or sheet as a record, not as a bad row."
    )
    sheet: Annotated[str | None, Flag(metavar="NAME")] = Field(
        default=None, description="The XLSX sheet to read. The first visible sheet with data if not set."
    )
    record_path: Annotated[str | None, Flag(metavar="PATH"), COMMON] = Field(
        default=None, description="Where the records are: an array in a JSON object (data.items), or an XML element."
    )
    pgp_key: Annotated[str | None, Flag(metavar="FILE")] = Field(
        default=None,
        repr=False,
        description="The private key for PGP files: a key file, or the armoured key as text.",
    )
    pgp_passphrase: Annotated[SecretStr | None, NO_FLAG] = Field(
        default=None, description="The PGP key's passphrase. BUCKETLINE_PGP_PASSPHRASE is used if not set."
    )
    pgp_passphrase_file: LocalPath | None = Field(
        default=None, description="A file whose first line is the PGP key's passphrase."
    )
    max_record_size: ByteSize = Field(
        default=32 << 20, le=256 << 20, description="Refuse a file that has a record larger than this."
    )
    max_depth: int = Field(
        default=100, ge=1, le=250, description="Refuse a file whose values are nested more deeply than this."
    )
    max_expanded_size: ByteSize = Field(
        default=DEFAULT_EXPANDED_SIZE, description="Refuse a file that decompresses to more than this."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        delimiter = _DELIMITER_NAMES.get(given.lower(), given)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError("Give one ASCII character other than a quote or a line end, or a name such as tab")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{encoding!r} is not an encoding. Try cp1252, latin-1 or utf-16") from None
        return encoding

    @field_validator("columns")
    @classmethod
    def _distinct_names(cls, names: list[str] | None) -> list[str] | None:
        if names and (not all(names) or len(set(names)) < len(names)):
            raise ValueError("Give each column a name of its own")
        return names or None

    @field_validator("sheet", mode="before")
    @classmethod
    def _sheet_name(cls, sheet: object) -> object:
        # YAML reads a sheet named 2026 as a number.
        return str(sheet) if type(sheet) is int else sheet

    @field_validator("pgp_key")
    @classmethod
    def _anchored_key(cls, key: str | None, info: ValidationInfo) -> str | None:
        base = base_folder(info)
        return key if not key or base is None or ARMOUR in key or key.startswith("~") else str(base / key)

    @model_validator(mode="after")
    def _one_passphrase(self) -> Self:
        if self.pgp_passphrase is not None and self.pgp_passphrase_file is not None:
            raise ValueError("Give pgp_passphrase or pgp_passphrase_file, not both")
        return self
