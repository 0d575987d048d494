"""Lines and numbers of landmark files, as editors and spreadsheets save them."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

File = str | os.PathLike[str] | IO[str]

PADDING = ' \t\n\xa0\ufeff\x1a;,"'
"""What editors and spreadsheets leave around a line."""
NOT_AVAILABLE = re.compile(r"(?<!\S)(?:NA|N/A|#N/A|\?|\.)(?!\S)", re.IGNORECASE)

_GROUPED_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_MAX_QUOTED_LENGTH = 40


def get_file_name(file: File) -> str:
    """Return the path of a file, for messages."""
    is_path = isinstance(file, str | os.PathLike)
    return os.fspath(file) if is_path else str(getattr(file, "name", "the file"))  # type: ignore[arg-type]


@contextlib.contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Put the name of a file before the errors that reading it raises."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name}: line {line} is not {error.encoding} text. Pass the file's encoding, "
            "such as encoding='cp1252' (Windows) or encoding='utf-16'."
        ) from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def read_text(file: File, encoding: str) -> str:
    """Return the text of a path or an open file, with newlines as line endings."""
    text = Path(file).read_text(encoding) if isinstance(file, str | os.PathLike) else file.read()
    if not isinstance(text, str):
        raise TypeError("file is open in binary mode. Pass its path, or open it as text.")
    if not text.strip(PADDING + "\r"):
        raise ValueError("the file is empty. Export it again.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_lines(text: str, padding: str = PADDING) -> list[tuple[int, str]]:
    """Return the lines that are not blank, without padding, each after its number."""
    lines = (line.strip(padding) for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def shorten_text(text: str) -> str:
    """Cut text to a length that a message can quote."""
    return text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "..."


def split_numbers(row: str) -> list[str]:
    """Split a row into numbers as Python spells them. An ambiguous row is returned whole."""
    row = row.replace("\N{MINUS SIGN}", "-").replace('"', " ").replace(";", " ")
    commas_separate = ", " in row or len(row.split()) == 1
    if commas_separate and "." not in row and row.count(",") == 1 and ", " not in row:
        return [row]  # 12,34 is as likely a lone decimal as a pair
    if not commas_separate and "," in row and "." in row:
        return [row]  # one of the two marks thousands
    row = row.replace(",", " " if commas_separate else ".")
    return NOT_AVAILABLE.sub("nan", row).split()


def parse_number(word: str) -> float:
    """Convert a word, refusing the underscores that Python allows in numbers."""
    return float(word.replace("_", "#"))


def require_no_grouping(rows: list[str], locate: Callable[[int], str]) -> None:
    """Refuse a number such as 1,460 if every comma in the rows could group thousands."""
    first_row, has_plain_number = None, False
    for row, text in enumerate(rows):
        for word in text.replace(";", " ").replace('"', " ").split():
            if "," not in word:
                has_plain_number |= word[-1].isdigit()
            elif not _GROUPED_THOUSANDS.fullmatch(word):
                return
            elif first_row is None:
                first_row = row
    if first_row is not None and has_plain_number:
        raise ValueError(
            f"{locate(first_row)}: {shorten_text(rows[first_row])!r} has a comma that may mark "
            "decimals or thousands. Save the file without digit grouping."
        )


def parse_points(rows: list[str], dimension: int, locate: Callable[[int], str]) -> np.ndarray:
    """Convert rows of one point each. `locate` describes the row of an index, for errors."""

    def build_error(row: int, problem: str) -> ValueError:
        return ValueError(f"{locate(row)}: {shorten_text(rows[row])!r} {problem}")

    points = np.empty((0, dimension))
    if any(rows):
        with contextlib.suppress(ValueError):
            points = np.loadtxt(rows, comments=None, ndmin=2)
    if points.shape != (len(rows), dimension):
        require_no_grouping(rows, locate)
        points = np.empty((len(rows), dimension))
        for row, text in enumerate(rows):
            try:
                points[row] = np.reshape(list(map(parse_number, split_numbers(text))), dimension)
            except ValueError:
                raise build_error(
                    row,
                    f"is not {dimension} numbers. Write one point a line, and NA where missing.",
                ) from None
    if np.isinf(points).any():
        row = np.argwhere(np.isinf(points))[0, 0]
        raise build_error(row, "is infinite. Write NA if it is missing.")
    return points
