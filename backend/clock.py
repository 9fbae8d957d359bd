"""pijit's own clocks. A program may put mocks into `time`, and they must not see pijit's calls.

Each is wrapped, since tools that freeze time also look for copies of them in every module.
"""

import time
from functools import partial

monotonic = partial(time.monotonic)
monotonic_ns = partial(time.monotonic_ns)
thread_time = partial(time.thread_time)
process_time = partial(time.process_time)
