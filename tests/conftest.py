import atexit
import os
import signal
import tempfile

_cache_folder = tempfile.TemporaryDirectory(prefix="pijit-tests-")
atexit.register(_cache_folder.cleanup)
# A shell starts a background job with Ctrl-C ignored, and tests here depend on it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["PIJIT_CACHE_DIR"] = _cache_folder.name
os.environ["PIJIT_STRICT"] = "1"
