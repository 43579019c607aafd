"""The command line. Each verb imports what it needs when it runs, so that the program starts at once."""

import os
import shlex
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from gputime.cli.output import complain
from gputime.errors import GputimeError
from gputime.record.environment import LOG_SWITCHES

_FORMATS = click.Choice(["text", "json", "csv"])
_PATH = click.Path(path_type=Path, readable=False)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"]},
    options_metavar="",
    subcommand_metavar="[run] [OPTIONS] PROGRAM [ARG...]  |  COMMAND ...",
)
@click.version_option(package_name="gputime", message="gputime %(version)s")
def gputime() -> None:
    """`time` for GPU programs: how fully the GPU was used, where the time went, and why.

    Put gputime before any command, as in `gputime ./app` or `gputime python train.py`.
    For its options, see `gputime run --help`.
    """


@gputime.command("run", context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", type=_PATH, metavar="CAPTURE", help="Save the capture under this name.")
@click.option("--force", is_flag=True, help="Replace a capture of that name.")
@click.option("--quiet", is_flag=True, help="Print no report, only what kept it from being complete.")
@click.option("--no-sampling", is_flag=True, help="Leave the GPU's counters to other tools.")
@click.option("--callers", is_flag=True, help="Record the function and line that launch each kernel.")
@click.option("--start-paused", is_flag=True, help="Record nothing until cudaProfilerStart.")
@click.option("--delay", type=float, metavar="SECONDS", help="Record nothing for this long after the start.")
@click.option(
    "--duration", type=float, metavar="SECONDS", help="Report after recording this long. The program runs on."
)
@click.option("--counters", is_flag=True, help="Measure each kernel's counters, on launches that run alone.")
@click.option(
    "--metrics", metavar="NAME|SET,...", multiple=True, help="The same, with these. See gputime metrics."
)
@click.option("--instructions", is_flag=True, help="Count each instruction exactly, on a few launches.")
@click.option("--hotspots", is_flag=True, help="Sample the time and the stalls at each instruction and line.")
@click.option("--kernel", metavar="REGEX", help="Measure only kernels in whose name this is found.")
@click.option("--range", "in_range", metavar="NAME", help="Measure only inside ranges of this name.")
@click.option(
    "--skip", type=click.IntRange(0), metavar="N", help="Pass over N launches of each kernel and shape."
)
@click.option(
    "--launches",
    metavar="N|all",
    help="Measure this many of each kernel and shape.  [default: 3; all for --hotspots]",
)
@click.argument("command", nargs=-1, required=True, metavar="PROGRAM [ARG...]", type=click.UNPROCESSED)
def run_command(command: tuple[str, ...], **choices: Any) -> None:
    """Run a program and report on stderr (the default).

    The program keeps its input, output, signals and exit status. GPUTIME_OPTIONS may hold these options too.
    """
    from gputime.cli.options import asked_by
    from gputime.cli.run import run_and_report, starting_environment
    from gputime.record.ranks import job_of

    asked = asked_by(**choices)
    asked.options.job = job_of(command, starting_environment())
    run_and_report(command, sys.stderr, asked)


@gputime.command()
@click.argument("captures", nargs=-1, type=_PATH, metavar="[CAPTURE...]")
@click.option(
    "--by",
    type=click.Choice(
        ["kernel", "launch", "range", "caller", "idle", "rank", "sm", "opcode", "line", "ptx", "instruction"]
    ),
    help="A row for each of these; line is the source view.",
)
@click.option("--kernel", "pattern", metavar="REGEX", help="Only kernels in whose name this is found.")
@click.option("--range", "in_range", metavar="NAME", help="Only work launched inside ranges of this name.")
@click.option(
    "--from", "from_s", type=float, metavar="SECONDS", help="Only from this time after the program's start."
)
@click.option("--to", "to_s", type=float, metavar="SECONDS", help="Only up to this time.")
@click.option(
    "--heat", metavar="MEASURE", help="What the bars of the source view show, such as warp or samples."
)
@click.option(
    "--format", "form", type=click.Choice([*_FORMATS.choices, "html", "perfetto", "legacy"]), default="text"
)
@click.option("-o", "--output", type=_PATH, metavar="FILE", help="Write to this file.")
@click.option("--scheduler", metavar="ADDRESS", help="Summarise a job's hosts on this Dask cluster.")
def report(**choices: Any) -> None:
    """Show a capture: by default, the newest in this folder.

    Several are the parts of one job. CAPTURE may also be the output of rocprofv3 or of rocprofiler-compute.
    """
    from gputime.cli.report import show_report

    show_report(**choices)


@gputime.command()
@click.argument("before", type=_PATH)
@click.argument("after", type=_PATH)
@click.option(
    "--fail-above",
    type=float,
    metavar="PERCENT",
    help="Exit with 1 if anything is slower by more than this, and than its noise.",
)
@click.option("--kernel", "pattern", metavar="REGEX", help="Only kernels in whose name this is found.")
@click.option("--format", "form", type=_FORMATS, default="text")
def diff(**choices: Any) -> None:
    """Show what changed between two captures, kernel by kernel."""
    from gputime.cli.diff import show_diff

    show_diff(**choices)


@gputime.command()
@click.argument("capture", type=_PATH)
@click.argument("sql")
@click.option("--format", "form", type=_FORMATS, default="text")
def query(capture: Path, sql: str, form: str) -> None:
    """Run SQL on a capture.

    The tables are kernels (a row for each launch), copies, calls, ranges, scopes, allocations, samples,
    counter_samples, metrics and instructions.
    """
    from gputime.cli.report import show_query

    show_query(capture, sql, form)


@gputime.command()
@click.argument("binary", type=_PATH)
@click.option(
    "--kernel", metavar="REGEX", help="Only kernels in whose name this is found, with their listing."
)
@click.option("--arch", metavar="ARCH", help="Only this, such as sm_90, gfx90a, or compute_90 for PTX.")
@click.option("--format", "form", type=_FORMATS, default="text")
def inspect(binary: Path, kernel: str | None, arch: str | None, form: str) -> None:
    """Count the instructions and resources of a binary's kernels, with no GPU.

    BINARY is an executable, a library, an object, a fatbin, a cubin, PTX, an AMD code object or a capture.
    """
    from gputime.cli.inspect import show_inspection

    show_inspection(binary, kernel, arch, form)


@gputime.command()
@click.argument("pattern", required=False)
@click.option("--chip", metavar="CHIP", help="Such as GH100 or gfx942. The default is this machine's.")
def metrics(pattern: str | None, chip: str | None) -> None:
    """List and explain the names that --metrics takes."""
    from gputime.cli.metrics import show_metrics

    show_metrics(pattern, chip)


@gputime.command()
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def doctor(form: str) -> None:
    """Say what works on this machine, and how to fix the rest."""
    from gputime.cli.doctor import show_doctor

    show_doctor(form)


@gputime.command()
@click.option(
    "--shell", type=click.Choice(["sh", "csh", "fish", "dotenv", "vscode", "matlab", "module"]), default="sh"
)
def env(shell: str) -> None:
    """Print the variables that make CUDA_PROFILE=1 work.

    Put `eval "$(gputime env)"` in your shell's profile.
    """
    from gputime.cli.env import show_env

    show_env(shell)


@gputime.command()
def demo() -> None:
    """Profile a small built-in program."""
    from gputime.cli.run import run_demo

    run_demo()


def options_in(environment: Mapping[str, str]) -> list[str]:
    try:
        options = shlex.split(environment.get("GPUTIME_OPTIONS", ""))
        parser = run_command.make_parser(click.Context(run_command))
        stray = parser.parse_args([*options, "--", "program"])[0]["command"][:-1]
    except (ValueError, click.UsageError) as error:
        raise GputimeError(
            f"GPUTIME_OPTIONS cannot be read: {error}. It takes the options of gputime run --help."
        ) from error
    if stray:
        raise GputimeError(
            f"GPUTIME_OPTIONS holds '{stray[0]}', which is not an option. It takes those of gputime run "
            "--help."
        )
    return options


def _with_verb(arguments: list[str]) -> list[str]:
    """Anything that is not another verb is a run, with the options from the environment first."""
    verbs = {*gputime.commands, "-h", "--help", "--version"} - {"run"}
    if arguments[1:] and not arguments[1].startswith(("--shell", "-h", "--help")):
        verbs.remove("env")  # as in `gputime env NAME=VALUE ./app`
    if not arguments or arguments[0] in verbs:
        return arguments
    return ["run", *options_in(os.environ), *arguments[arguments[0] == "run" :]]


def prepare() -> None:
    """For each process of gputime's own."""
    # NumPy's BLAS, which gputime never calls, would start a spinning thread on each of the program's cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # They are meant for the program, whose environment is read from /proc.
    for name in LOG_SWITCHES:
        os.environ.pop(name, None)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def main() -> None:
    prepare()
    try:
        gputime(_with_verb(sys.argv[1:]), prog_name="gputime")
    except GputimeError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        complain(
            f"{error.filename or 'output'}: {error.strerror}. Check the path, its permissions and the free "
            "space."
        )
        sys.exit(2)
