"""`haizead` with one more driver, named `test`: python -m tests.support.with_driver MODULE:CLASS serve ..."""

import sys

from haizead.drivers import HOST_DRIVERS

if __name__ == "__main__":
    HOST_DRIVERS["test"] = sys.argv[1], "install it"

    from haizead.cli.main import main

    sys.exit(main(sys.argv[2:]))
