"""The `kern` program, as the wheel installs it."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's handler would leave Ctrl-C waiting until the command ends.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["kern", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
