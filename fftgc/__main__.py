"""``python -m fftgc``."""

import sys

from fftgc.cli import main

if __name__ == "__main__":
    sys.exit(main())
