"""Every example in the manual is run by a test, and every link leads somewhere.

A block's language says what runs it:

- console: tests/cli/examples_test.cpp, on the files of scripts/make-samples.
- shellsession: this file, on those of manual_files.py. As in a console block, a line that starts
  with "$ " is run, and the lines after it are all that it prints.
- sh: this file too, as a script that must succeed.
- text, or none: nothing, so it must not hold a command.
- any other: the test that RUN_ELSEWHERE names.
"""

import re
import textwrap

import pytest
from conftest import ROOT
from manual_files import PAGES

ALL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The contributors' pages show how to run the checks and the benchmarks themselves.
FOR_CONTRIBUTORS = {"architecture.md", "performance.md", "testing.md"}
MANUAL = [str(path.relative_to(ROOT)) for path in ALL_PAGES if path.name not in FOR_CONTRIBUTORS]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

# For each such block of a page, in order, the file that runs it. The commands that build and
# install are run there with other folders.
RUN_ELSEWHERE = {
    ("README.md", "sh"): [
        ".ci/run",
        "tests/interop/test_readme.py",
        "tests/interop/test_readme.py",
        "scripts/test-install",
    ],
    ("docs/library.md", "cpp"): ["scripts/test-install", "tests/cli/examples_test.cpp"],
    ("docs/library.md", "cmake"): ["scripts/test-install"] * 2,
    ("docs/python.md", "sh"): ["scripts/wheel-env"],
    ("docs/python.md", "python"): ["tests/python/test_api.py"],
    ("docs/tensor-format.md", "python"): ["tests/interop/test_formats.py"] * 2,
}


def blocks_of(page):
    return FENCED.findall((ROOT / page).read_text())


def commands_in(session):
    """Each command, with what it prints."""
    return [entry.split("\n", 1) for entry in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]]


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("page", PAGES)
def test_examples(sh, monkeypatch, page):
    with PAGES[page](sh, monkeypatch):
        for language, text in blocks_of(page):
            if language == "sh":
                sh(text)
            elif language == "shellsession":
                for command, expected in commands_in(text):
                    result = sh.run(f"exec 2>&1; {command}")
                    assert result.stdout.decode() == expected, command
                    assert result.returncode in ((0, 1) if " diff " in command else (0,)), command


@pytest.mark.parametrize("page", MANUAL)
def test_no_example_goes_unrun(page):
    others = {}
    for language, text in blocks_of(page):
        if language in ("", "text"):
            assert not re.search(r"tensorctl|^\$ ", text, re.MULTILINE), text
        elif language == "console" or (language == "shellsession" and page in PAGES):
            assert text.startswith("$ "), text
        elif language != "sh" or page not in PAGES:
            others[page, language] = others.get((page, language), 0) + 1
    assert others == {key: len(files) for key, files in RUN_ELSEWHERE.items() if key[0] == page}
    prose = FENCED.sub("", (ROOT / page).read_text())
    assert not re.findall(r"\n\n(?: {4}|\t).*|```.*|~~~.*", prose), "use a fence and a language"


def test_the_librarys_second_example_is_the_one_that_is_compiled():
    snippet = [text for language, text in blocks_of("docs/library.md") if language == "cpp"][1]
    assert textwrap.indent(snippet, "  ") in (ROOT / "tests/cli/examples_test.cpp").read_text()


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", ALL_PAGES, ids=lambda path: path.name)
def test_links(path):
    prose = FENCED.sub("", path.read_text())
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"
