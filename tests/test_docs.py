"""The manual is true: its examples run and print what it says, and what it names exists.

| A block of | Is |
| `python` | Run, after the page's earlier ones. One that starts `# From FILE` must be in there. |
| `output` | What those print, where `...` stands for anything |
| `sh` | Run, among small programs of the names that the manual uses |
| `ir` | Parsed and verified |
| `text` | No example |
"""

import doctest
import functools
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from pijit import options
from pijit.backend.ir.parser import parse_graph
from pijit.backend.ir.verifier import verify
from tests.processes import ROOT, environment_with, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXCERPT = "# From "
SCRIPT = """
import numpy as np, pijit

@pijit
def relax(u):
    return u[2:] + u[:-2]

assert relax(np.ones(100)).sum() == 196
"""
# These take minutes, and are only started. The harness has its own tests, at tiny sizes.
SHORTENED = {
    r"^make \w+$": rf"\g<0> --dry-run -C {ROOT}",
    r"^python -m benchmarks( .*)?$": r"\g<0> --list",
    r"^python -m benchmarks\.\w+": r"\g<0> --help",
    r"^python -m tests\.corpus.*": r"\g<0> --help",
    r"(?<=^python -m tests\.generator )\d+": "1",
}


def blocks(page, language=".*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for name, text in found if re.fullmatch(language, name)]


def each_page_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_no_block_escapes_these_tests(page):
    assert blocks(page, "python|output|sh|ir|text") == blocks(page)
    assert page.read_text().count("```") == 2 * len(blocks(page))


@each_page_with("python")
def test_python(page, tmp_path):
    programs = []
    for block in blocks(page, "python"):
        if block.startswith(EXCERPT):
            path, _, code = block.removeprefix(EXCERPT).partition("\n")
            assert code in (ROOT / path).read_text()
        else:
            programs.append(block)
    (path := tmp_path / "page.py").write_text("\n".join(programs))
    done = run_python(path, PIJIT_STRICT="1", NUMBA_ENABLE_CUDASIM="1")
    assert (done.returncode, done.stderr) == (0, "")
    if said := "".join(blocks(page, "output")):
        assert doctest.OutputChecker().check_output(said, done.stdout, doctest.ELLIPSIS), (
            done.stdout
        )


@each_page_with("sh")
def test_commands(page, tmp_path):
    (tmp_path / "package").mkdir()
    for name in ("script.py", "simulate.py", "package/module.py"):
        (tmp_path / name).write_text(SCRIPT)
    commands = f'python() {{ "{sys.executable}" "$@"; }}; pijit() {{ python -m pijit "$@"; }}\n'
    if not shutil.which("dot"):
        commands += "dot() { grep ^digraph; }\n"
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for line in "".join(blocks(page, "sh")).splitlines():
        command = line.partition(" #")[0].strip()
        if command.startswith("pip install"):  # CI's `install` job does that
            assert set(re.findall(r"(?<=[\[,])\w+", command)) <= set(extras)
            continue
        for pattern, shorter in SHORTENED.items():
            command = re.sub(pattern, shorter, command)
        commands += command + "\n"
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-x", "-c", commands],
        cwd=tmp_path,
        env=environment_with(PIJIT_STRICT="1", NUMBA_ENABLE_CUDASIM="1"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@each_page_with("ir")
def test_graphs(page):
    for block in blocks(page, "ir"):
        verify(parse_graph(block))


@pytest.mark.parametrize(
    ("name", "said"),
    {
        "custom_backend.py": "declined it: sum",
        "dask_cluster.py": "Every bit of the result is NumPy's.",
        "heat.py": "Every bit of the result is NumPy's.",
    }.items(),
)
def test_example(name, said, tmp_path):
    done = run_python(ROOT / "examples" / name, PIJIT_STRICT="1", TMPDIR=str(tmp_path))
    assert done.returncode == 0 and said in done.stdout, done.stderr


@functools.cache
def paths():
    folders = ("pijit", "guards", "backend", "tests", "benchmarks", "examples", "docs", ".ci")
    found = [*ROOT.glob("*"), *(path for name in folders for path in (ROOT / name).rglob("*"))]
    return [f"/{path.relative_to(ROOT)}{'/' * path.is_dir()}" for path in found]


@each_page
def test_the_files_that_are_named_exist(page):
    named = re.findall(r"`((?:\w+/)+|(?:\w+/)*\w+\.(?:py|c|h|toml))`", page.read_text())
    assert not [name for name in named if not any(path.endswith(f"/{name}") for path in paths())]


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    assert not [page for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()]


def test_the_reference_has_every_option_and_variable():
    text = (ROOT / "docs/reference.md").read_text()
    assert set(re.findall(r"\bPIJIT\w*", text)) == set(options._VARIABLES)
    names = [*options.Options._fields, *options.LOG_TOPICS, *(f'"{b}"' for b in options.BACKENDS)]
    assert not [name for name in names if f"`{name}`" not in text]
