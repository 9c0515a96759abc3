"""The manual's examples run, its links resolve, and it covers every setting and sample."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from qmaze.config.schema import SETTINGS
from qmaze.utils.files import list_samples

ROOT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
CODE_BLOCK_PATTERN = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_command(*command):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(command, capture_output=True, env=os.environ | {"PATH": search_path})
    assert process.returncode == 0, process.stderr.decode(errors="replace")


def run_without_shell(script):
    lines = [line for line in script.splitlines() if line]
    if not all(re.fullmatch(r"qmaze [^|<>*$;\\]*", line) for line in lines):
        pytest.skip("these examples need a POSIX shell")
    for line in lines:
        run_command(sys.executable, "-m", *shlex.split(line, comments=True))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if CODE_BLOCK_PATTERN.search(PAGES[p])], ids=lambda p: p.name
)
def test_manual_code_blocks_exit_zero(page):
    blocks = CODE_BLOCK_PATTERN.findall(PAGES[page])
    for language in ("sh", "python"):
        script = "\n".join(code for kind, code in blocks if kind == language)
        Path(f"script.{language}").write_text(script, encoding="utf-8")
    # Shell blocks run first, since they create the files that Python blocks read.
    if os.name == "posix":
        run_command("bash", "-eo", "pipefail", "script.sh")
    else:
        run_without_shell(Path("script.sh").read_text(encoding="utf-8"))
    run_command(sys.executable, "script.python")


def test_manual_links_resolve():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name}: {file}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {file}#{anchor}"


def test_manual_documents_every_setting_and_sample():
    settings = PAGES[ROOT / "docs/settings.md"] + PAGES[ROOT / "docs/dqn.md"]
    assert [name for name in SETTINGS if f"`{name}`" not in settings] == []
    sample_names = [*list_samples("mazes"), *list_samples("configs")]
    assert [
        name for name in sample_names if f"`{name}`" not in PAGES[ROOT / "docs/tutorial.md"]
    ] == []


def test_ci_script_runs_readme_test_command():
    command = next(line for line in PAGES[ROOT / "README.md"].splitlines() if "pytest" in line)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
