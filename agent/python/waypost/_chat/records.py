"""Reads the records of a JSON, JSON Lines, CSV, Parquet or Arrow file.

`datasets` reads the last two. The text formats are read with the standard library, because a
table's reader guesses each column's type, and would change replies such as `007`, `None` or a date.
"""

import csv
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from .errors import InputError, library

# Each record comes with its place, such as `chat.jsonl:7`, for messages.
Records = Iterator[tuple[str, Any]]

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_ROWS_AT_ONCE = 1000


def read_records(file: Path) -> Records:
    """Raises `InputError`, with the file's name, for whatever cannot be read."""
    suffixes = [one for one in map(str.lower, file.suffixes) if one not in (".gz", ".zst", ".zstd")]
    kind = suffixes[-1] if suffixes else ""
    try:
        if kind in (".parquet", ".arrow"):
            yield from _table_records(file, kind)
            return
        with open(file, "rb") as stream, _text_of(stream) as text:
            yield from (_csv_records if kind in (".csv", ".tsv") else _json_records)(file, text)
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text; save it as plain text in UTF-8") from error
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', 0) or error}") from error


def _text_of(stream: io.BufferedReader) -> TextIO:
    plain: Any = stream
    if stream.peek(4).startswith(_GZIP):
        plain = gzip.GzipFile(fileobj=stream)
    elif stream.peek(4).startswith(_ZSTD):
        plain = io.BufferedReader(library("pyarrow").CompressedInputStream(stream, "zstd"))
    return io.TextIOWrapper(plain, json.detect_encoding(plain.peek(4)[:4]))


def _parsed(file: Path, first_line: int, text: str) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}:{first_line + error.lineno - 1}: this is not JSON ({error.msg}); write one "
            "object on each line, or one list of them"
        ) from error


def _json_records(file: Path, text: TextIO) -> Records:
    is_first = True
    for number, line in enumerate(text, 1):
        if is_first and line.lstrip().startswith("["):
            for index, record in enumerate(_parsed(file, number, line + text.read()), 1):
                yield f"{file}, record {index}", record
        elif line.strip():
            is_first = False
            yield f"{file}:{number}", _parsed(file, number, line)


def _csv_records(file: Path, text: TextIO) -> Records:
    csv.field_size_limit(2**31 - 1)
    header = text.readline()
    delimiter = max(",;\t", key=header.count)
    rows = csv.reader(itertools.chain([header], text), delimiter=delimiter, strict=True)
    try:
        names = next(rows, [])
        for row in rows:
            if not "".join(row).strip():
                continue
            place = f"{file}:{rows.line_num}"
            cells = [(name, cell) for name, cell in zip(names, row, strict=False) if cell]
            if len(row) < len(names) or any(row[len(names) :]):
                raise InputError(
                    f"{place}: the row has {len(row)} cells and the first line {len(names)}; put "
                    f"the columns' names first, and quote each cell that holds a {delimiter!r}"
                )
            if len(dict(cells)) < len(cells):
                raise InputError(f"{place}: two columns have one name; name each on the first line")
            yield place, dict(cells)
    except csv.Error as error:
        raise InputError(f"{file}:{rows.line_num}: {error}; check the cell's quotes") from error


def _without_nulls(value: Any) -> Any:
    """A table gives each object of a column the keys of all the others, with nulls."""
    if isinstance(value, dict):
        return {name: _without_nulls(one) for name, one in value.items() if one is not None}
    return [_without_nulls(one) for one in value] if isinstance(value, list) else value


def _table_records(file: Path, kind: str) -> Records:
    datasets, arrow = library("datasets"), library("pyarrow")
    # The libraries get an open file, since they would take some names for addresses or patterns.
    with open(file, "rb") as stream:
        if kind == ".parquet":
            batches = library("pyarrow.parquet").ParquetFile(stream).iter_batches(_ROWS_AT_ONCE)
        else:
            batches = arrow.ipc.open_stream(stream)
        tables = (datasets.Dataset(arrow.Table.from_batches([one])) for one in batches)
        for index, record in enumerate(itertools.chain.from_iterable(tables), 1):
            yield f"{file}, record {index}", _without_nulls(record)
