"""Select the MDP reader for a file's content."""

import re

from qmaze.errors import InputError
from qmaze.mdp.model import MDP
from qmaze.mdp.readers.format_detection import find_csv_header, has_transition_keys, is_mdp_document
from qmaze.utils.file_formats import FileFormat, detect_file_format
from qmaze.utils.files import decode_text, preview_text
lazy from qmaze.mdp.readers.arrays import read_npz_mdp
lazy from qmaze.mdp.readers.json_yaml import build_mdp_from_document, parse_mdp_document
lazy from qmaze.mdp.readers.numstates import read_numstates_mdp
lazy from qmaze.mdp.readers.transition_csv import read_csv_mdp

# Every format is identifiable in this prefix, unless a long list of states comes first.
DETECTION_BYTES = 2**16
NUMSTATES_PATTERN = re.compile(r"(?im)(?:^|\r)[ \t]*(numStates\b|tran(sition)?([ \t]+\d+){3}[ \t])")
COMMENT_PATTERN = re.compile(r"(?m)(?:^|[ \t])(?:#|//).*")
CASSANDRA_PATTERNS = [
    re.compile(rf"(?m)^[ \t]*{key}[ \t]*:") for key in ("states", "actions", "(T|values)")
]


def try_read_mdp(content: bytes, name: str) -> tuple[MDP, float | None] | None:
    """Return the MDP in `content` and its gamma, if specified. Return None for any other file."""
    if detect_file_format(content) is FileFormat.ZIP:
        return read_npz_mdp(content, name)
    prefix = preview_text(content if b"transitions" in content else content[:DETECTION_BYTES])
    header = find_csv_header(prefix[:5000])
    is_numstates = NUMSTATES_PATTERN.search(prefix[:DETECTION_BYTES])
    if has_transition_keys(prefix):
        text = decode_text(content, name)
        try:
            document = parse_mdp_document(text, name)
        except InputError:
            # The match may be in a title or comment of a file that is not YAML.
            if not (header or is_numstates) and has_transition_keys(COMMENT_PATTERN.sub("", text)):
                raise
        else:
            if is_mdp_document(document):
                return build_mdp_from_document(document, name)
    if is_numstates:
        return read_numstates_mdp(decode_text(content, name), name)
    if header:
        return read_csv_mdp(decode_text(content, name), name, header), None
    if all(pattern.search(prefix) for pattern in CASSANDRA_PATTERNS):
        raise InputError(
            f"{name} is an MDP or POMDP in Cassandra's format, which qmaze does not read. "
            "Write it as a CSV with the header state,action,next_state,probability,reward."
        )
    return None
