import sys

from tests.corpus.command import main

sys.exit(main())
