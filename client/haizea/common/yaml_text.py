"""Reads YAML with every scalar left as text, so that `off`, `no`, `10:30` and `08` mean what they say."""

from pathlib import Path
from typing import Any, BinaryIO

import yaml

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 16
MAX_VALUES = 500_000  # counting each use of an alias


def read_file(path: str | Path) -> Any:
    """Raises ValueError, naming the file and line."""
    try:
        with Path(path).open("rb") as file:
            return read(file, str(path))
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None


def read(file: BinaryIO, source: str) -> Any:
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise ValueError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    return parse(content, source)


def parse(content: str | bytes, source: str) -> Any:
    try:
        node = yaml.compose(content, _Loader)
        return _Builder().build(node) if node else None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = _hint(error.problem or "", content)
        raise ValueError(f"{source}{line}: {', '.join(filter(None, (error.context, error.problem)))}{hint}") from None
    except yaml.YAMLError:
        raise ValueError(f"{source}: not text in UTF-8") from None


def _hint(problem: str, content: str | bytes) -> str:
    if problem.endswith("but got '['"):
        return "; within { } or [ ], put a host list in quotes"
    if problem.startswith("found character '\\t'"):
        return "; indent with spaces, not tabs"
    if ":\u00a0".encode() in (content if isinstance(content, bytes) else content.encode(errors="replace")):
        return "; a no-break space follows a colon, as in text from a web page, so type a plain one there"
    return ""


class _Loader(yaml.BaseLoader):
    _depth = 0

    def scan_to_next_token(self) -> None:
        """JSON may be indented with tabs."""
        super().scan_to_next_token()
        while self.flow_level and self.peek() == "\t":
            self.forward()
            super().scan_to_next_token()

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested more than {MAX_DEPTH} deep", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Builder:
    def __init__(self) -> None:
        self._values = 0

    def build(self, node: yaml.Node, depth: int = 1) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise _problem(node, f"expands to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(node, yaml.ScalarNode):
            if node.style == '"':  # JSON escapes a rare character as two halves
                return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            return None if not node.style and node.value in ("", "~", "null", "Null", "NULL") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value_node in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem(key, "a key must be a word")
            if key.value in own:
                raise _problem(key, f"{key.value!r} is given twice")
            value = self.build(value_node, depth + 1)
            sources = value if isinstance(value, list) else [value]
            if key.value == "<<" and all(isinstance(source, dict) for source in sources):
                merged = {name: member for source in reversed(sources) for name, member in source.items()}
            else:
                own[key.value] = value
        return merged | own


def _problem(node: yaml.Node, text: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=node.start_mark)
