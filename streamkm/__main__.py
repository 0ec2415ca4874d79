"""`python -m streamkm`."""

import sys

from streamkm.cli import main

if __name__ == "__main__":
    sys.exit(main())
