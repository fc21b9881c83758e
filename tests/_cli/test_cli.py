import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from cli_support import corrbm, refusal

from pyro_corrbm._cli import files, main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
COMMANDS = ["demo", "fit", "predict", "evaluate", "suggest", "check", "shares", "export"]


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "pyro_corrbm", *command, "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert process.stdout.startswith(" ".join(["Usage: corrbm", *command]))
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pandas", "numpy", "matplotlib", "sklearn", "rich"}


def test_the_documented_commands_work_in_order(tmp_path, monkeypatch, tiny_encoder):
    monkeypatch.chdir(tmp_path)
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    printed = {}
    for file, content, line in re.findall(r"cat > (\S+) <<'END'\n(.*?)END\n|([^\n]+)\n", script, re.DOTALL):
        if file:
            Path(file).write_text(content)
            continue
        program, command, *arguments = shlex.split(line)
        assert program == "corrbm"
        printed[command] = corrbm(command, *arguments, "--encoder", tiny_encoder).out
    assert list(printed) == COMMANDS
    assert {"corrbm-demo.html", "predictions.xlsx", "report.html"} <= set(os.listdir())

    demo = printed["demo"]
    assert "model-written" in demo and "model-written" in Path("corrbm-demo.html").read_text(encoding="utf-8")
    assert re.search(r"Accuracy +[\d.]+%", demo) and re.search(r"\d+%\swith\splenty\sof\slabels", demo)
    assert len(re.findall(r"\d\.\d\d  \(\d\.\d\d to \d\.\d\d\)", demo)) == 12
    assert len(re.findall(r"\n  - \w", demo)) == 3 and len(re.findall(r"%\)  truly", demo)) == 10


def test_every_documented_option_exists(capsys):
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
    options = set(re.findall(r"--[a-z0-9-]+", capsys.readouterr().out))
    assert set(re.findall(r"`(--[a-z0-9-]+)", PAGE.read_text(encoding="utf-8"))) <= options


def test_an_unexpected_failure_is_one_line_unless_a_traceback_is_asked_for(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("out of\nmemory")

    monkeypatch.setattr(files, "read_chunks", fail)
    assert refusal("predict", "model", "in.csv").startswith("error: RuntimeError: out of memory")
    monkeypatch.setenv("CORRBM_TRACEBACK", "1")
    with pytest.raises(RuntimeError, match="memory"):
        main(["predict", "model", "in.csv"])


def test_a_closed_pipe_ends_the_command_without_a_traceback():
    # The real writer and the real exit, with rows that need no model.
    script = """
import itertools, pandas
from pyro_corrbm import _cli
from pyro_corrbm._tables import delimited, reading, writing
rows = itertools.repeat(pandas.DataFrame({"text": ["one"] * 100}))
reading.read_chunks = lambda *arguments: writing.write_chunks(rows, None, delimited.CsvStyle())
_cli.main(["predict", "model", "in.csv"])
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        assert process.stdout.readline() == "text\n"
        process.stdout.close()
        assert process.stderr.read() == "error: Standard output was closed before the last result.\n"
    assert process.returncode == 1
