"""Read YAML or JSON into lists, dicts and strings.

Scalars stay strings, because YAML's implicit typing is error-prone (`1e-3` is a string, `010` is 8
and `no` is false). The caller, which knows a field's type, converts it. Only JSON's `true`, `false`
and `null` become True, False and None.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import yaml

from qmaze import limits
from qmaze.errors import InputError, quote_value

YAML_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


class LocatedDict(dict[str, Any]):
    """A dict that records the line number of each key, for error messages."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


def parse_document(text: str, name: str, yaml_bytes: int = limits.MAX_YAML_BYTES) -> Any:
    """Return the single document in `text`, or None if it is empty."""
    is_too_long = len(text) > yaml_bytes
    if re.match(r"\s*[{[]", text):
        # On failure, try YAML, which accepts comments and trailing commas.
        try:
            return parse_json(text, name)
        except json.JSONDecodeError as error:
            if is_too_long:
                cause = f"line {error.lineno}: not valid JSON: {error.msg}"
                raise InputError(f"{name}, {cause}.") from None
    if is_too_long:
        raise InputError(
            f"{name} is larger than the limit of {yaml_bytes // 2**20} MB. JSON may be larger."
        )
    return parse_yaml(text, name)


def parse_json(text: str, name: str) -> Any:
    def build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{name}: {quote_value(key)} is given twice in one mapping. Keep one.")
        return mapping

    if sum(map(text.count, ",[{")) > limits.MAX_JSON_VALUES:
        raise InputError(f"{name} holds more than the limit of {limits.MAX_JSON_VALUES:,} values.")
    depth_error = InputError(
        f"{name}: nested deeper than the limit of {limits.MAX_YAML_DEPTH} levels."
    )
    try:
        document = json.loads(
            text,
            parse_int=str,
            parse_float=str,
            parse_constant=str,
            object_pairs_hook=build_unique_dict,
        )
    except RecursionError:
        raise depth_error from None
    level = [document]
    for _ in range(limits.MAX_YAML_DEPTH + 1):
        children = (value.values() if type(value) is dict else value for value in level)
        level = [child for child in chain.from_iterable(children) if type(child) in (dict, list)]
    if level:
        raise depth_error
    return document


def parse_yaml(text: str, name: str) -> Any:
    # Text pasted from a web page may contain code fences and no-break spaces.
    text = re.sub(r"(?m)^```\w*", "", text.replace("\N{NO-BREAK SPACE}", " "))
    try:
        return _YamlBuilder(yaml.parse(text, YAML_LOADER), name).build_document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        has_tab = "\t" in "".join(text.split("\n")[line : line + 1])
        cause = "YAML does not allow a tab here. Use spaces" if has_tab else error.problem
        raise InputError(f"{name}, line {line + 1}: not valid YAML: {cause}.") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not a text file. Save it as UTF-8.") from None


class _YamlBuilder:
    """Builds values from parser events, so that size limits apply during parsing."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.events, self.name = events, name
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.node_count = 0
        self.aliased_node_count = 0

    def build_document(self) -> Any:
        document = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.build_value(next(self.events), depth=0)
                if document and value:
                    raise self.make_error(event, "a second document starts here. Keep one per file")
                document = document or value
        return document

    def build_value(self, event: Any, depth: int) -> Any:
        previous_node_count = self.node_count
        self.node_count += 1
        if depth > limits.MAX_YAML_DEPTH:
            raise self.make_error(
                event, f"nested deeper than the limit of {limits.MAX_YAML_DEPTH} levels"
            )
        if isinstance(event, yaml.ScalarEvent):
            value: Any = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.build_value(item, depth + 1) for item in self.iter_child_events()]
        elif isinstance(event, yaml.MappingStartEvent):
            value = self.build_mapping(event, depth + 1)
        elif event.anchor in self.anchors:
            value, size = self.anchors[event.anchor]
            self.node_count += size
            self.aliased_node_count += size
        else:
            raise self.make_error(
                event, f"the alias {quote_value(event.anchor)} has no anchor before it"
            )
        if self.aliased_node_count > limits.MAX_YAML_ALIAS_VALUES:
            raise self.make_error(
                event,
                f"aliases expand to more than the limit of {limits.MAX_YAML_ALIAS_VALUES:,} values",
            )
        if self.node_count > limits.MAX_YAML_VALUES:
            raise self.make_error(
                event, f"more than the limit of {limits.MAX_YAML_VALUES:,} values"
            )
        if event.anchor:
            self.anchors[event.anchor] = value, self.node_count - previous_node_count
        return value

    def build_mapping(self, start: Any, depth: int) -> LocatedDict:
        mapping = LocatedDict(start.start_mark.line + 1)
        for event in self.iter_child_events():
            key = self.build_value(event, depth)
            if not isinstance(key, str):
                raise self.make_error(event, "a key must be a scalar")
            if key in mapping:
                raise self.make_error(
                    event, f"{quote_value(key)} is already on line {mapping.lines[key]}"
                )
            mapping.lines[key] = event.start_mark.line + 1
            mapping[key] = self.build_value(next(self.events), depth)
        if "<<" in mapping:
            self.apply_merge_key(mapping)
        return mapping

    def apply_merge_key(self, mapping: LocatedDict) -> None:
        """Apply `<<: *other`, which adds missing keys. In a list, the first takes precedence."""
        merged, line = mapping.pop("<<"), mapping.lines.pop("<<")
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, LocatedDict):
                raise InputError(f"{self.name}, line {line}: << takes a mapping, as in <<: *base")
            for key in source:
                mapping.setdefault(key, source[key])
                mapping.lines.setdefault(key, source.lines[key])

    def iter_child_events(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def make_error(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self.name}, line {event.start_mark.line + 1}: {cause}.")
