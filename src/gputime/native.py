"""Where the compiled parts lie."""

from pathlib import Path

import gputime
from gputime.errors import GputimeError


def native_file(name: str) -> Path:
    # An editable install has two folders: the sources, and what was built.
    for folder in gputime.__path__:
        if (path := Path(folder, "lib", name)).exists():
            return path
    raise GputimeError(f"This installation of gputime lacks lib/{name}: install it again with pip.")
