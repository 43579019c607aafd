"""The page's frame, and the packing of its data."""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template
from typing import Any, TextIO

from gputime.analysis.results import Summary
from gputime.views.html.overview import header, overview_section
from gputime.views.screen import screen
from gputime.views.terminal import printable

_PAGE = Path(__file__).parent / "page"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _joined(suffix: str) -> str:
    folders = (sorted((_PAGE / folder).glob(f"*{suffix}")) for folder in ("base", "sections"))
    return "\n".join(file.read_text("utf-8") for files in folders for file in files)


def packed(name: str, content: Any) -> str:
    """An element that the page's script finds with `unpack(name)`."""
    text = json.dumps(content, separators=(",", ":"), default=vars, check_circular=False)
    encoded = base64.b64encode(gzip.compress(text.encode(), compresslevel=3, mtime=0)).decode()
    return f'<script type="application/octet-stream" data-name="{name}">{encoded}</script>\n'


def write_document(out: TextIO, summary: Summary, data: Iterable[str]) -> None:
    script, style = f"{_joined('.js')}\nmain();\n", _joined(".css")
    head = Template((_PAGE / "frame.html").read_text("utf-8")).substitute(
        # The browser may run this script and this style, and load nothing.
        policy=f"default-src 'none'; img-src data:; script-src {_digest(script)}; style-src {_digest(style)}",
        title=escape(printable(summary.program)),
        style=style,
        header=header(summary),
        overview=overview_section(summary),
        screen=escape(screen(summary, 110)),
    )
    out.writelines([head, *data, f'<script type="module">{script}</script>\n</body>\n</html>\n'])
