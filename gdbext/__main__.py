import sys

from gdbext.cli.main import main

sys.exit(main())
