"""A mutated maze or world file gives the original problem or an InputError."""

import json
import random
import re
import string

import pytest

from qmaze.errors import InputError
from qmaze.tasks.loader import read_problem

WORLD_WORDS = r"\b(?:maze|start|goal|legend|settings|gamma|slip|reward|wind|kind|pit|step_reward)\b"


def generate_file(rng):
    """Return the text of a random maze or world file, and its legend."""
    height, width = rng.randint(3, 6), rng.randint(4, 7)
    rows = [rng.choices(".#é~", (8, 2, 1, 1), k=width) for _ in range(height)]
    rows[0][0], rows[1][1], rows[-1][-2] = "é", ".", "."
    reward = rng.choice(["-0.5", "-1500", "2.25", "-12000", "-1000"])
    format_name = rng.choice(["text", "csv", "yaml", "flow", "json"])
    if format_name in ("text", "csv"):
        rows[1][1], rows[-1][-2] = "S", "G"
    lines = ["".join(row) for row in rows]
    if format_name == "text":
        return "\n".join(["Level one", *lines, ""]), "é=pit,~=free:-2"
    if format_name == "csv":
        cells = {".": "0", "#": "1", "é": reward, "~": rng.choice(["-3", "-0.25"])}
        delimiter = rng.choice(";\t, ")
        text = "".join(
            delimiter.join(cells.get(symbol, symbol) for symbol in row) + "\n" for row in rows
        )
        return text, "number=free,1=wall,0=free"
    keys = {
        "start": [1, 1],
        "goal": [height - 1, width - 2],
        "legend": {"é": {"reward": json.loads(reward)}, "~": {"kind": "pit"}},
        "wind": rng.choices((0, 1), k=width),
        "gamma": 0.95,
        "settings": {"slip": 0.125, "step_reward": json.loads(reward)},
    }
    if format_name == "json":
        return json.dumps({"maze": lines} | keys, ensure_ascii=False), None
    text = "maze: |\n" + "".join(f"  {line}\n" for line in lines)
    for key, value in keys.items():
        if format_name == "yaml" and isinstance(value, dict):
            text += f"{key}:\n" + "".join(f"  '{name}': {entry}\n" for name, entry in value.items())
        else:
            text += f"{key}: {value}\n"
    return (text.replace("'", "") if format_name == "flow" else text), None


def insert_typo(text, rng):
    """Misspell a key or keyword. In a plain grid, replace a cell with an unknown symbol."""
    if not (words := list(re.finditer(WORLD_WORDS, text))):
        index = rng.choice([match.start() for match in re.finditer("[.#SG01]", text)])
        return (text[:index] + rng.choice("qwz?!") + text[index + 1 :]).encode()
    word = rng.choice(words)
    index = rng.randrange(word.start(), word.end())
    replacement = rng.choice(["", text[index] * 2, rng.choice(string.ascii_letters)])
    return (text[:index] + replacement + text[index + 1 :]).encode()


def add_key(text, rng):
    key = rng.choice(["noise", "discount", "rewards", "pits", "obstacles"])
    if text.startswith("{"):
        return f'{{"{key}": 0.5, {text[1:]}'.encode()
    return rng.choice([f"{key}: 0.5\n{text}", f"{text}{key}: 0.5\n"]).encode()


def encode_legacy(text, rng):
    return text.encode(rng.choice(["cp1252", "cp437", "mac-roman", "utf-16", "utf-16-le"]))


def localize_numbers(text, rng):
    thousands, decimal = rng.choice([(".", ","), (",", "."), ("", ","), (" ", ","), ("'", ".")])
    table = str.maketrans({",": thousands, ".": decimal})

    def localize(match):
        return f"{json.loads(match[0]):,}".translate(table)

    return re.sub(r"\d+\.\d+|\d{4,}", localize, text).encode()


def read_definition(content, legend):
    """Return everything that determines the solution, or None for an InputError."""
    try:
        maze = read_problem("m", content, legend=legend).maze
    except InputError:
        return None
    types = [[maze.cell_types[code]._replace(symbol="") for code in row] for row in maze.cells]
    return types, maze.start, maze.wind, maze.settings


def find_misreads(mutate, seeds):
    """Yield (seed, content) for each mutated file that parses to an incorrect problem."""
    for seed in seeds:
        rng = random.Random(seed)
        text, legend = generate_file(rng)
        expected = read_definition(text.encode(), legend)
        content = mutate(text, rng)
        # An extra key changes the problem, so only an InputError (None) is correct.
        accepted = [None] if mutate is add_key else [None, expected]
        if expected and read_definition(content, legend) not in accepted:
            yield seed, content


def test_read_problem_unmutated_file_succeeds():
    files = [generate_file(random.Random(seed)) for seed in range(100)]
    assert sum(bool(read_definition(text.encode(), legend)) for text, legend in files) >= 95


@pytest.mark.parametrize("mutate", [insert_typo, add_key, encode_legacy, localize_numbers])
def test_read_problem_mutated_file_is_unchanged_or_raises(mutate):
    assert list(find_misreads(mutate, range(100))) == []
