"""Option parsing, help and shell completion."""

import pytest


def test_train_with_text_options_does_not_import_pydantic(spawn):
    process = spawn("train sample:diamond --seed 1 -q", env={"PYTHONPROFILEIMPORTTIME": "1"})
    _, import_log = process.communicate()
    assert process.returncode == 0
    assert b"typer" in import_log and b"pydantic" not in import_log


def test_train_help_mentions_gym_and_lists_common_settings_first(cli):
    help_text = cli("train --help").out
    assert "gym:ID" in help_text
    assert help_text.index("--gamma") < help_text.index("--legend") < help_text.index("--kappa")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("qmaze train --algorithm sar", ["sarsa", "sarsa-lambda"]),
        ("qmaze train sample:diam", ["sample:diamond"]),
        ("qmaze train -c sample:textbook-", ["sample:textbook-dqn"]),
        ("qmaze samples diam", ["diamond"]),
    ],
)
def test_shell_completion_offers_algorithms_and_samples(cli, monkeypatch, line, expected):
    monkeypatch.setenv("_QMAZE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", line)
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
    assert cli().out.split() == expected
