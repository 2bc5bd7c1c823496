"""Output that reads well both on a terminal and in a pipe."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator

from fftgc.errors import FFTError


class UsageError(Exception):
    """The arguments parse, but ask for something that cannot be done."""


def say(text: str = "") -> None:
    progress("")
    print(text, flush=True)


def complain(text: str) -> None:
    progress("")
    print(f"fftgc: {text}", file=sys.stderr, flush=True)


def progress(text: str) -> None:
    """Show ``text`` until the next output replaces it. Only a terminal sees it."""
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{text[:width]}\x1b[K", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def last_words() -> Iterator[Callable[[str], None]]:
    """Gives a function that sets what to print if this process dies inside the block, as by a segfault.

    A small child process keeps the text, and prints it when its input closes.
    """
    keeper = "import sys; print(end=sys.stdin.read().split(chr(0))[-1])"
    command = [sys.executable, "-I", "-S", "-c", keeper]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, start_new_session=True) as child:
        try:
            yield lambda text: print(f"\0{text}", file=child.stdin, flush=True)
        finally:
            print(end="\0", file=child.stdin)


def duration(seconds: float) -> str:
    for unit, size in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def reason(error: BaseException) -> str:
    """An exception as one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def exit_status(command: Callable[[], int]) -> int:
    """Run a command, and turn the failures that are not bugs into a message and a status."""
    try:
        return command()
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except UsageError as error:
        complain(str(error))
        return 2
    except (FFTError, MemoryError, OSError, ValueError) as error:
        complain(str(error) or type(error).__name__)
        return 1
