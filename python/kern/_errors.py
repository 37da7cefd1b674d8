"""The exceptions that Kern raises."""


class KernError(Exception):
    """The base of Kern's exceptions."""

    __module__ = "kern"


class CompileError(KernError):
    """A program or a kernel expression has errors. The text is the rendered diagnostics."""

    __module__ = "kern"

    def _render_traceback_(self) -> list[str]:
        """A notebook shows the diagnostics in place of Python's traceback."""
        return str(self).splitlines()


class LaunchError(KernError, ValueError):
    """An argument, a file or a lookup was refused, before anything ran."""

    __module__ = "kern"


class Fault(KernError):
    """A kernel failed a check, or the sanitizer found a mistake in it.

    `kind` is "fault", "race", "unwritten" or "deadlock", and `kernel` is the kernel's key.
    """

    __module__ = "kern"

    def __init__(
        self, text: str, kind: str = "fault", kernel: str = "", file: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(text)
        self.kind, self.kernel, self.file, self.line = kind, kernel, file, line


class Unavailable(KernError):
    """A back end cannot run here. The text says what is missing, and how to get it."""

    __module__ = "kern"


class CompileWarning(UserWarning):
    """The rendered warnings about a program."""

    __module__ = "kern"
