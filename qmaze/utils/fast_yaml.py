"""Read a YAML document that is mostly one long list of flat mappings, at the speed of JSON.

PyYAML takes about 20 microseconds per entry. An entry of plain scalars is valid JSON once each
scalar is quoted. Any other document goes to PyYAML.
"""

import re
from typing import Any

from qmaze.utils.documents import parse_document, parse_json

# Below this size PyYAML is fast enough, and its errors have line numbers.
MIN_TEXT_LENGTH = 2**18
SCALAR_PATTERN = r"(?:-?[\w.][\w./+-]*+|'[\w./+-]++')"
KEY_VALUE_PATTERN = rf"\w++: {SCALAR_PATTERN}"


def parse_flat_list_document(
    text: str, key: str, name: str, yaml_bytes: int
) -> dict[str, Any] | None:
    """Return the document if the list under `key` has flat block or flow mappings, else None."""
    if len(text) < MIN_TEXT_LENGTH:
        return None
    text = text.replace("\r\n", "\n")
    if not text.endswith("\n"):
        text += "\n"
    key_match = re.search(rf"^{key}: *(?:#.*)?\n(?=( *)- (\{{?))", text, re.MULTILINE)
    if not key_match:
        return None
    indent, has_braces = key_match.groups()
    if has_braces:
        opening, separator, closing = f"{indent}- {{", ", ", "}\n"
    else:
        opening, separator, closing = f"{indent}- ", f"\n{indent}  ", "\n"
    pairs = rf"{KEY_VALUE_PATTERN}(?:{separator}{KEY_VALUE_PATTERN})*+"
    entry = re.escape(opening) + pairs + re.escape(closing)
    # The next top-level key must follow, so that no entry is skipped.
    list_match = re.compile(rf"((?:{entry})++)(?=(?: *(?:#.*)?\n)*+(?:\w|\Z))").match(
        text, key_match.end()
    )
    if not list_match:
        return None

    body = list_match[1][len(opening) : -len(closing)].replace("'", "")
    body = body.replace(closing + opening, '"},{"').replace(separator, '","').replace(": ", '":"')
    entries = parse_json(f'[{{"{body}"}}]', name)
    blank_lines = "\n" * list_match[1].count("\n")  # keeps the line numbers of errors
    other_keys = parse_document(
        text[: key_match.end()] + blank_lines + text[list_match.end() :], name, yaml_bytes
    )
    if not isinstance(other_keys, dict) or other_keys.get(key) != "":
        return None
    return other_keys | {key: entries}
