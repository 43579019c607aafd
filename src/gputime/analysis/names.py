"""Short kernel names, such as `elementwise_kernel<MulFunctor>` for a signature of 900 characters."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PurePath

_SHORT_ARGUMENTS = 24
_CAST = re.compile(r"\(\w+\)(?=-?\d)")
_NAMESPACE = re.compile(r"\b\w+::")
# Words that many template arguments have, and that say nothing about what a kernel does.
_FILLER = re.compile(
    r"void|bool|char|short|int|long|unsigned|signed|float|double|const|true|false|lambda\d*|operator|array|tuple|"
    r"\d.*|_*nv_\w*|Tensor\w*|\w*OffsetCalculator|gpu_kernel\w*|[AB]?UnaryFunctor|BinaryFunctor|ReduceOp|func_wrapper_t|Policy\w*|policy\w*"
)


def _opening(text: str, brackets: str) -> int:
    """Where the bracket opens that closes at the end of the text, or the text's length."""
    depth = 0
    if text.endswith(brackets[1]):
        for match in reversed(list(re.finditer(f"[{brackets}]", text))):
            depth += 1 if match[0] == brackets[1] else -1
            if depth == 0:
                return match.start()
    return len(text)


def _parts(full_name: str) -> tuple[str, str, str]:
    """The bare name, the template arguments and the parameters, each without namespaces."""
    text = _NAMESPACE.sub("", full_name.replace("(anonymous namespace)::", ""))
    head, parameters = text[: (cut := _opening(text, "()"))], text[cut:]
    name, arguments = head[: (cut := _opening(head, "<>"))], _CAST.sub("", head[cut:])
    bare = re.split(r"::| ", name)[-1] if parameters else ""
    return (bare, arguments, parameters) if bare else (full_name, "", "")


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\w+", text)))


def short_names(full_names: Iterable[str]) -> dict[str, str]:
    """Kernels of one name get the word of their signature that best tells them apart."""
    families: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for full_name in full_names:
        bare, arguments, parameters = _parts(full_name)
        families[bare][full_name] = (arguments, parameters)

    names = {}
    for bare, members in families.items():
        sharing = Counter(word for arguments, _ in members.values() for word in _words(arguments))
        for full_name, (arguments, _) in members.items():
            if len(arguments) > _SHORT_ARGUMENTS:
                words = _words(arguments)
                telling = [word for word in words if not _FILLER.fullmatch(word)] or words or ["…"]
                arguments = f"<{min(telling, key=sharing.__getitem__)}>"
            names[full_name] = bare + arguments
        twins = Counter(names[full_name] for full_name in members)
        for full_name, (arguments, parameters) in members.items():
            if twins[names[full_name]] > 1 and not arguments:
                names[full_name] += parameters
    return names


def without_parameters(full_name: str) -> str:
    return full_name[: _opening(full_name, "()")]


def short_name(full_name: str) -> str:
    return short_names([full_name])[full_name]


def copy_name(direction: str) -> str:
    return (
        direction if direction in ("memset", "map", "unmap") else f"copy {direction}".removesuffix(" unknown")
    )


def place_of(file: str | None, line: int | None, address: int) -> str:
    return f"{PurePath(file).name} line {line}" if file else f"instruction {address:#06x}"


def function_name(full_name: str) -> str:
    """Without its return type, template arguments and parameters."""
    text, count = full_name.replace("(anonymous namespace)::", "").replace("operator()", "operator"), 1
    if "(" not in text:
        return text
    while count:
        text, count = re.subn(r"<[^<>]*>|\([^()]*\)", "", text)
    return text.removesuffix(" const").split(" ")[-1] or full_name


def caller_place(name: str, file: str | None, line: int | None) -> str:
    return f"{PurePath(file).name}:{line}" if file and line else function_name(name)
