"""Text that is safe and tidy in a terminal."""

import os.path
import textwrap
from collections import defaultdict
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


def widths_of(rows: Iterable[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def aligned(
    rows: Iterable[Sequence[str]], widths: Sequence[int], left: Container[int], gap: str = "  "
) -> Iterator[str]:
    template = gap.join(
        f"{{:{'<' if column in left else '>'}{width}}}" for column, width in enumerate(widths)
    )
    return (template.format(*row).rstrip() for row in rows)
