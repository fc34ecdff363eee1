"""`python -m haizea`."""

import sys

from haizea._cli.main import main

sys.exit(main())
