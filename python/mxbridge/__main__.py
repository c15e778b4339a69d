"""`python -m mxbridge`."""

import sys

from mxbridge.commands import main

sys.exit(main())
