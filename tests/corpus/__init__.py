"""Other projects' own tests, with their functions decorated: `python -m tests.corpus --help`.

`command.py` starts one pytest for each module or package. There `plugin.py` collects the tests
once, and forks children (`runs.py`) that run them plainly and decorated.
"""
