import atexit
import os
import tempfile

_cache_folder = tempfile.TemporaryDirectory(prefix="pijit-tests-")
atexit.register(_cache_folder.cleanup)
os.environ["PIJIT_CACHE_DIR"] = _cache_folder.name
os.environ["PIJIT_STRICT"] = "1"
