import sys

from syslace.cli.main import main

sys.exit(main())
