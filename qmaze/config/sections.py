"""Flatten the nested sections of a config, and map each key to a setting."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from qmaze.config.schema import normalize_setting_name
from qmaze.config.synonyms import SETTING_SYNONYMS

# In these sections, a key can have a different meaning from the setting of the same name:
# `evaluation.epsilon`, `replay.alpha` (prioritisation) or `optimizer.eps`. Each pattern of words
# in a section name maps to a pattern of the settings that the section may contain.
RESTRICTED_SECTIONS = {
    "eval|evaluation|test|testing|validation": "eval_episodes",
    "log|logging|plot|plotting|render|video|checkpoint|per|prioritized": "",
    "demo|play|inference|rendering|recording|animation|visuali[sz]ation|early_stopping": "",
    "replay|memory|buffer": "replay_size|batch_size|warmup",
    "optimi[sz]er": "learning_rate|batch_size",
    "alpha|learning_rate|lr": "alpha.*|learning_rate.*",
    "temperature": "temperature.*",
    "eps|epsilon|exploration|decay|schedule|scheduler": (
        "epsilon.*|temperature.*|alpha_.*|exploration|decay_per|ucb_c"
    ),
}
# A section with one of these names holds the settings of that algorithm.
ALGORITHM_SECTION_PATTERN = re.compile(
    r"(actor_critic|count_sweep|double_q|dqn|dyna_q|dyna_q_plus|expected_sarsa|explore_sweep"
    r"|monte_carlo|n_step_sarsa|prioritized_sweeping|q_lambda|q_?learning|reinforce|sarsa"
    r"|sarsa_lambda|tree_backup|vin)(_(agent|config|settings|params|(hyper)?parameters))?"
)


class ConfigEntry(NamedTuple):
    """A key of a config whose value is not a section."""

    path: tuple[str, ...]
    """The names of the enclosing sections, then the key."""
    value: Any
    line: int | None

    @property
    def key(self) -> str:
        """The dotted path, as error messages and `--ignore-keys` spell it."""
        return ".".join(self.path)


def iter_entries(section: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[ConfigEntry]:
    """Yield the leaves of `section`, whose own location in the config is `path`."""
    lines = getattr(section, "lines", {})
    for key, value in section.items():
        if isinstance(value, Mapping) and normalize_setting_name(key) not in ("vary", "legend"):
            yield from iter_entries(value, (*path, key))
        else:
            yield ConfigEntry((*path, key), value, lines.get(key))


def find_setting_name(path: tuple[str, ...], known_names: Container[str]) -> str | None:
    """Return the setting that the key at `path` refers to, or None.

    The key is first tried with its section as a prefix, so `epsilon.min` is `epsilon_min`.
    """
    *sections, key = map(normalize_setting_name, path)
    candidates = [key]
    if sections:
        # `evaluation.num_episodes` becomes `evaluation_episodes`, a synonym of `eval_episodes`.
        candidates.insert(0, f"{sections[-1]}_{SETTING_SYNONYMS.get(key, key)}")
    for candidate in candidates:
        name = candidate if candidate in known_names else SETTING_SYNONYMS.get(candidate)
        if name and all(is_allowed_in_section(name, section) for section in sections):
            return name
    return None


def find_section_algorithm(path: tuple[str, ...]) -> str | None:
    """Return the algorithm that a section in `path` is named after, innermost first, or None."""
    for section in reversed(path[:-1]):
        if match := ALGORITHM_SECTION_PATTERN.fullmatch(normalize_setting_name(section)):
            return match[1].replace("qlearning", "q_learning").replace("_", "-")
    return None


def is_allowed_in_section(name: str, section: str) -> bool:
    if ALGORITHM_SECTION_PATTERN.fullmatch(section):
        return True
    for words, settings in RESTRICTED_SECTIONS.items():
        if re.search(rf"(^|_)({words})(_|$)", section):
            return bool(re.fullmatch(settings, name))
    return True
