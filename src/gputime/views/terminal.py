"""Text that is safe and tidy in a terminal."""

import math
import os.path
import textwrap
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

_NARROWEST_NAME = 20


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or forge a line."""
    return (
        text
        if text.isprintable()
        else "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    )


def shortened(text: str, width: int) -> str:
    """Cuts from the middle; in `name<argument>`, from the name, as the argument says more."""
    if len(text) <= width:
        return text
    argument = len(text) - text.find("<") if text.endswith(">") and "<" in text else 0
    if argument > width - 7:
        start = len(text) - argument
        return (
            (text[:6] + "…" if start > 7 else text[:start]) + text[start:][: width - min(start, 7) - 1] + "…"
        )
    tail = argument or width // 3
    return f"{text[: width - tail - 1]}…{text[-tail:]}"


def shortened_apart(texts: list[str], width: int) -> list[str]:
    """Texts that would be cut to the same show where they differ instead."""
    shorts = [shortened(text, width) for text in texts]
    twins: dict[str, set[str]] = defaultdict(set)
    for text, short in zip(texts, shorts, strict=True):
        twins[short].add(text)

    def cut(text: str, short: str) -> str:
        start = os.path.commonprefix(list(twins[short])).rfind("_") + 1  # noqa: RUF071
        if len(twins[short]) == 1 or start <= width // 2:
            return short
        kept = f"{text[: width // 3]}…{text[start:]}"
        return kept if len(kept) <= width else f"{kept[: width - 1]}…"

    return list(map(cut, texts, shorts))


def wrapped(text: str, width: int, lead: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )


def labelled(label: str, parts: list[str], width: int) -> list[str]:
    """The parts side by side, on as many lines as they need."""
    lines: list[str] = []
    for part in map(printable, filter(None, parts)):
        if lines and len(lines[-1]) + 3 + len(part) <= width:
            lines[-1] += f"   {part}"
        else:
            lines += wrapped(part, width, " " * len(label) if lines else label)
    return lines


def bar(share: float, cells: int) -> str:
    """In eighths of a cell, and never empty for a share that is not."""
    whole, eighths = divmod(math.ceil(min(share, 1) * cells * 8), 8)
    return ("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()).ljust(cells)


def widths_of(rows: Iterable[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def fitted(rows: list[list[str]], width: int | None) -> tuple[list[list[str]], list[int], str]:
    """The rows with their last column cut to fit the width, the columns' widths, and the gap between them."""
    widths = widths_of(rows)
    if width is None or sum(widths) + 2 * (len(widths) - 1) <= width:
        return rows, widths, "  "
    room = max(width - sum(widths[:-1]) - (len(widths) - 1), _NARROWEST_NAME)
    names = shortened_apart([row[-1] for row in rows], room)
    return [[*row[:-1], name] for row, name in zip(rows, names, strict=True)], widths, " "


def aligned(
    rows: Iterable[Sequence[str]], widths: Sequence[int], left: Container[int], gap: str = "  "
) -> Iterator[str]:
    template = gap.join(
        f"{{:{'<' if column in left else '>'}{width}}}" for column, width in enumerate(widths)
    )
    return (template.format(*row).rstrip() for row in rows)


def table(rows: list[list[str]], left: Container[int], width: int | None = None) -> list[str]:
    """With a width, the last column is cut to fit it."""
    rows, widths, gap = fitted(rows, width)
    return list(aligned(rows, widths, left, gap))
