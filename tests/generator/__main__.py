import sys

from tests.generator.campaign import main

sys.exit(main())
