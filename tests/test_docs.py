"""The manual's commands run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from onnx_light.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh", "python")], ids=lambda p: p.name
)
def test_a_pages_examples_run_in_order_in_an_empty_folder(page, sandbox, monkeypatch):
    tools = sandbox / "bin"
    tools.mkdir()
    for name, arguments in (("onnx-light", "-m onnx_light"), ("python", "")):
        (tools / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    for language, code in blocks(page, "sh", "python"):
        command = ["bash", "-eu", "-c", code] if language == "sh" else ["python", "-c", code]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, f"{code}\n{result.stdout}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_need_a_farm_or_minutes_use_only_options_that_exist(page):
    text = "\n".join(code for _, code in blocks(page, "shell", "yaml")).replace("\\\n", " ")
    # What follows `--` in `bisect` goes to `backend`.
    text = re.sub(r"(onnx-light bisect .*?) -- ", r"\1; onnx-light backend ", text)
    for words in re.findall(r"(?:onnx-light|\./dev) ((?!test|lint|build)\w[^\n|;&#]*)", text):
        command, rest = typer.main.get_command(app), words.split()
        while hasattr(command, "commands"):
            command = command.commands[rest.pop(0)]
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in rest if word.startswith("--")} <= known, words


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
