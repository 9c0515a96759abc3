"""A perturbed MDP file gives the original optimal value, or an InputError."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import qmaze

GAMMA = 0.9
STATES = ("home", "station", "café", "cafè", "market", "bridge")
TERMINAL = "office"
KEYS = ("from", "action", "to", "probability", "reward")
FORMATS = ("csv", "semicolon", "yaml", "json")


def generate_rows(generator):
    states = generator.sample(STATES, generator.randint(2, 5))
    rows = []
    for state, successor in zip(states, [*states[1:], TERMINAL], strict=True):
        random_successor = generator.choice([*states, TERMINAL])
        outcomes = [
            ("walk", successor, 1),
            ("ride", successor, 0.25),
            ("ride", random_successor, 0.75),
        ]
        for outcome in outcomes:
            reward = generator.choice([-1500, -2.5, -1, 0, 0.125, 7, 2250])
            rows.append(dict(zip(KEYS, (state, *outcome, reward), strict=True)))
    return rows


def compute_start_value(rows):
    """Value iteration, independent of qmaze."""
    values = dict.fromkeys([*STATES, TERMINAL], 0.0)
    for _ in range(250):
        q = {}
        for state, action, next_state, probability, reward in map(dict.values, rows):
            returns = q.setdefault(state, {"walk": 0, "ride": 0})
            returns[action] += probability * (reward + GAMMA * values[next_state])
        values |= {state: max(returns.values()) for state, returns in q.items()}
    return values[rows[0]["from"]]


def serialize_rows(rows, start, file_format):
    if file_format == "json":
        document = {"start": start, "terminal": TERMINAL, "transitions": rows}
        return json.dumps(document, ensure_ascii=False)
    if file_format == "yaml":
        entries = (", ".join(f"{key}: {value}" for key, value in row.items()) for row in rows)
        body = "".join(f"- {{{entry}}}\n" for entry in entries)
        return f"start: {start}\nterminal: {TERMINAL}\ntransitions:\n{body}"
    delimiter = ";" if file_format == "semicolon" else ","
    lines = [rows[0].keys(), *map(dict.values, rows)]
    return "".join(delimiter.join(map(str, line)) + "\n" for line in lines)


def misspell_word(word, generator):
    index = generator.randrange(len(word) - 1)
    prefix, first, second, suffix = word[:index], word[index], word[index + 1], word[index + 2 :]
    edits = [second, first + first + second, second + first, first.upper() + second]
    return prefix + generator.choice(edits) + suffix


def misspell_state(rows, generator):
    row, key = generator.choice(rows), generator.choice(["from", "to"])
    row[key] = misspell_word(row[key], generator)


def misspell_key(rows, generator):
    key = generator.choice(KEYS)
    renamed = {key: misspell_word(key, generator)}
    rows[:] = [{renamed.get(key, key): value for key, value in row.items()} for row in rows]


def add_key(rows, generator):
    key = generator.choice(["cost", "discount", "note", "weight"])
    for row in rows:
        row[key] = 0.5


def localize_numbers(rows, generator):
    separators = generator.choice([",.", ".,", " ,", "'."])
    translation = str.maketrans(",.", separators)
    for row in rows:
        for key in ("probability", "reward"):
            row[key] = f"{row[key]:,}".translate(translation)


PERTURBATIONS = {
    "state typo": misspell_state,
    "key typo": misspell_key,
    "extra key": add_key,
    "locale": localize_numbers,
    "encoding": None,
    "none": None,
}


def classify_outcome(seed, perturbation, file_format):
    generator = random.Random(seed)
    rows = generate_rows(generator)
    start, expected = rows[0]["from"], compute_start_value(rows)
    if perturb := PERTURBATIONS[perturbation]:
        perturb(rows, generator)
    encodings = ["cp1252", "mac-roman", "cp437", "utf-16", "utf-16-le", "utf-8-sig"]
    encoding = generator.choice(encodings) if perturbation == "encoding" else "utf-8"
    Path("problem").write_bytes(serialize_rows(rows, start, file_format).encode(encoding))
    try:
        actual = qmaze.solve("problem", gamma=GAMMA).verdict.value
    except qmaze.InputError:
        return "refused"
    return "original" if np.isclose(actual, expected, atol=1e-4) else "different"


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_solve_perturbed_mdp_returns_original_value_or_raises(perturbation, file_format):
    allowed = {"original"} if perturbation == "none" else {"original", "refused"}
    for seed in range(12):
        assert classify_outcome(seed, perturbation, file_format) in allowed, seed
