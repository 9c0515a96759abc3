"""Config and MDP files with realistic encodings, formatting and mistakes."""

import contextlib
import random

import pytest

import qmaze
from qmaze.training.overrides import load_training_overrides
from qmaze.utils.files import resolve_path

EXPECTED_OVERRIDES = {"alpha": 0.001, "epsilon_decay": 0.99, "episodes": 10}
CONFIG_TEXT = "alpha: 0.001\nepsilon_decay: 0.99\nepisodes: 10\n"
THREE_STATES_TEXT = resolve_path("sample:three-states").read_text()


@pytest.mark.parametrize(
    "content",
    [
        CONFIG_TEXT.encode("utf-8-sig"),
        CONFIG_TEXT.encode("utf-16"),
        "```yaml\n" + CONFIG_TEXT.replace(" ", "\N{NO-BREAK SPACE}") + "```",
        CONFIG_TEXT.replace("\n", "\r\n"),
        "---\n# mine\nAlpha: 1e-3\nEPSILON-DECAY: '0.99'\nepisodes: 010\nseed: auto",
        '{"alpha": 1E-3, "epsilon decay": 0.99, "episodes": 1e1}',
    ],
)
def test_config_encoding_variants_give_same_overrides(write, content):
    assert load_training_overrides(write("c.yaml", content), {}) == EXPECTED_OVERRIDES


def test_config_value_is_overridden_by_flag(write):
    assert load_training_overrides(
        write("c.yaml", CONFIG_TEXT), {"alpha": "0.5", "episodes": "auto"}
    ) == {
        "alpha": 0.5,
        "epsilon_decay": 0.99,
    }


ALIAS_BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{','.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gamma: 1\nalhpa: 0.1", "line 2: unknown setting 'alhpa'. Did you mean alpha?"),
        ("alpha: 0,1", "decimal comma"),
        ("episodes: 1,000", "thousands"),
        ("gamma: 1\n\talpha: 0.1", "line 2: .*tab"),
        ("alpha: 0.1\nalpha: 0.2", "already on line 1"),
        ("alpha: 0.1\nAlpha: 0.2", "set twice"),
        ("alpha = 0.1", "colon and a space"),
        ("alpha: nan", "finite"),
        ("alpha: [1]", "not a number"),
        ("episodes: 2.5", "integer"),
        ("algorithm: sarsaa", "Did you mean sarsa"),
        ("alpha: 1\n---\ngamma: 1", "second document"),
        ("a: " + "[" * 50, "nested deeper"),
        ("a: " + "[" * 5000, "nest"),
        (ALIAS_BOMB, "limit of 1,000,000 values"),
        (b"\x00\x01\x02", "not a text file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_config_invalid_content_names_cause(write, content, message):
    with pytest.raises(qmaze.InputError, match=f"c.yaml.*{message}"):
        load_training_overrides(write("c.yaml", content), {})


def test_mdp_names_load_as_strings_in_order_of_appearance():
    text = "start: 010\nterminal: no\ntransitions:\n- {from: 010, action: on, to: no, reward: 1e1}"
    run = qmaze.solve(text)
    assert run.path == ["010", "no"] and run.q.tolist() == [[10], [0]]


def test_mdp_gamma_is_overridden_by_argument():
    assert qmaze.solve(THREE_STATES_TEXT, gamma=0.5).q[0].tolist() == pytest.approx([0.5, 2])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward: 2}", "reward: 2, probability: 0.5}", "line 11: .*sum to 0.5"),
        ("reward: 2}", "reward: 2,5}", "decimal comma"),
        ("reward: 2}", "rewrd: 2}", "Did you mean reward"),
        ("to: s1,", "to: s9,", "'s9' has no actions"),
        ("start: s0", "start: S0", "in no transition"),
        ("start: s0", "start: s2", "not terminal"),
        ("terminal: [s2]", "terminal: [s1, s2]", "'s1' is terminal"),
        ("transitions:", "transition:", "Did you mean transitions"),
        ("gamma: 0.9", "gamma: 9", "out of range"),
    ],
)
def test_mdp_invalid_content_names_cause(old, new, message):
    with pytest.raises(qmaze.InputError, match=message):
        qmaze.load_problem(THREE_STATES_TEXT.replace(f"{old}", new))


def mutate_text(text, rng):
    fragments = [*"{}[]:,-&*#'\"\t\n !|>?", "1e999", "-1", "0", "none", "s0", "auto", "\x00", "é"]
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(text))
        text = (
            text[:index] + rng.choice([*fragments, ""]) + text[index + rng.choice([0, 1, 1, 5]) :]
        )
    return text


def test_solve_mutated_files_succeeds_or_raises_input_error(write):
    rng, solved_count = random.Random(1), 0
    config = resolve_path("sample:4x3", "configs").read_text().split("\n", 1)[1] + CONFIG_TEXT
    for _ in range(500):
        with contextlib.suppress(qmaze.InputError):
            solved_count += qmaze.solve(
                mutate_text(THREE_STATES_TEXT[THREE_STATES_TEXT.index("gamma: ") :], rng)
            ).optimal
        with contextlib.suppress(qmaze.InputError):
            solved_count += qmaze.solve(
                "sample:4x3", write("c.yaml", mutate_text(config, rng))
            ).optimal
    assert 0 < solved_count < 1000
