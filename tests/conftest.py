import os

os.environ["PIJIT_STRICT"] = "1"
