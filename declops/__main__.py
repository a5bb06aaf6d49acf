import sys

from declops.cli import main

sys.exit(main())
