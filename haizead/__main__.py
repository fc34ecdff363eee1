"""`python -m haizead`."""

import sys

from haizead.cli.main import main

sys.exit(main())
