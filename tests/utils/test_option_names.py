"""Messages name flags in the CLI and keyword arguments in Python."""

import pickle

import pytest

import qmaze


def test_errors_name_python_arguments_or_cli_flags(cli, write):
    with pytest.raises(qmaze.InputError, match="Use max_steps=80, or"):
        qmaze.train("sample:diamond", max_steps=2)
    assert "Use --max-steps 80, or" in cli("train sample:diamond --max-steps 2").err
    with pytest.raises(qmaze.InputError, match=r"load_problem\(\.\.\., start=\(ROW, COL\)\)"):
        qmaze.load_problem("S.S\n..G\n")
    with pytest.raises(qmaze.InputError, match="force=True"):
        qmaze.save_run(qmaze.solve("sample:diamond"), write("mine.npy", "text"))
    assert pickle.loads(pickle.dumps(qmaze.train)) is qmaze.train


def test_notes_name_python_arguments(monkeypatch):
    notes = []
    monkeypatch.setattr("logging.Logger.callHandlers", lambda _, note: notes.append(note))
    qmaze.train("S" + "." * 400 + "G\n", gamma=0.9, episodes=1, max_steps=500)
    assert "Use gamma=0.99," in notes[0].getMessage()
