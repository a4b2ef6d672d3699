"""`python -m wdro` is the `wdro` command."""

import sys

from wdro.cli import main

if __name__ == "__main__":
    sys.exit(main())
