"""Text that is safe and tidy in a terminal."""

import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence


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


def wrapped(text: str, width: int, lead: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )


def widths_of(rows: Iterable[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def aligned(
    rows: Iterable[Sequence[str]], widths: Sequence[int], left: Container[int], gap: str = "  "
) -> Iterator[str]:
    template = gap.join(
        f"{{:{'<' if column in left else '>'}{width}}}" for column, width in enumerate(widths)
    )
    return (template.format(*row).rstrip() for row in rows)
