"""Refuses user data that cloud-init would ignore. It follows cloud-init's own way of telling the formats apart."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.message import Message

import yaml

from haizead.formats.errors import InputError
from haizead.formats.validation import quoted
from haizead.model.request import Request

Steps = Iterator[None]  # YAML is slow to read, so a check lets others in as it goes

MOST_PARTS, MOST_MULTIPARTS, LONGEST_CONTENT_TYPE = 100, 5, 1000  # past these, MIME is slow to read
DEEPEST_YAML = 100

_CONFIG, _ARCHIVE, _PATCH = "text/cloud-config", "text/cloud-config-archive", "text/cloud-config-jsonp"
_SCRIPT, _BOOTHOOK, _JINJA, _HANDLER = "text/x-shellscript", "text/cloud-boothook", "text/jinja2", "text/part-handler"
_TYPES_BY_START = {  # a start comes before any that begins it
    "#cloud-config-archive": _ARCHIVE,
    "#cloud-config-jsonp": _PATCH,
    "#cloud-config": _CONFIG,
    "#cloud-boothook": _BOOTHOOK,
    "#include-once": "text/x-include-once-url",
    "#include": "text/x-include-url",
    "#part-handler": _HANDLER,
    "## template: jinja": _JINJA,
    "#!": _SCRIPT,
}
_PART_TYPES = {*_TYPES_BY_START.values(), *(f"{_SCRIPT}-per-{period}" for period in ("boot", "instance", "once"))}
_COMPRESSED = re.compile("application/(x-)?(gzip|gunzip|compress).*")
_MIME_HEADER, _MIME_HEADER_WITHIN = b"mime-version:", 4096
_CONTENT_TYPE = re.compile(r"^content-type:.*(?:\n[ \t].*)*", re.MULTILINE)
_JINJA_MARK = re.compile("{[{%#]")


def tidied(request: Request) -> Request:
    """Without what an editor put before the first line. A script with a blank line before its #! cannot be run."""
    setups = request.setups and tuple(setup._replace(user_data=_tidied(setup.user_data)) for setup in request.setups)
    return request._replace(user_data=_tidied(request.user_data), setups=setups)


def _tidied(text: str | None) -> str | None:
    if text is None:
        return None
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    return text if _type_of(text) in (_CONFIG, _ARCHIVE) else text.lstrip()


def checking(request: Request) -> Steps:
    texts = {f"groups[{number}].user_data": setup.user_data for number, setup in enumerate(request.setups or ())}
    for place, text in ({"user_data": request.user_data} | texts).items():
        if not text:
            continue
        if not _type_of(text) and (limit := _limit_of_mime_passed_by(text)):
            raise InputError(f"{place}: a MIME message has at most {limit}")
        try:
            yield from _check_whole(text)
        except ValueError as error:
            raise InputError(f"{place}: cloud-init would ignore it: {error}") from None


def _type_of(text: str) -> str | None:
    beginning = text.lstrip().lower()
    return next((kind for start, kind in _TYPES_BY_START.items() if beginning.startswith(start)), None)


def _check_whole(text: str) -> Steps:
    if kind := _type_of(text):
        yield from _check_content(kind, text)
    elif _MIME_HEADER in text.encode()[:_MIME_HEADER_WITHIN].lower():
        yield from _check_mime(text)
    else:
        raise ValueError(_why_it_has_no_type(text))


def _why_it_has_no_type(text: str) -> str:
    with suppress(ValueError):
        decoded = b64decode("".join(text.split()), validate=True)
        if decoded.lower().startswith((b"#", b"\x1f\x8b", b"content-type", _MIME_HEADER)):
            return "it is in base64; give the text itself"
    if len(text.split()) == 1 and ("." in text or "/" in text):
        return "it is only the name of a file; give the text itself, or name the file with --user-data"
    if text.lower().startswith("content-type:"):
        return "a MIME message needs the header MIME-Version"
    return "its first line must be #cloud-config, or #! and a program, or another that cloud-init knows"


def _limit_of_mime_passed_by(text: str) -> str:
    headers = _CONTENT_TYPE.findall("\n".join(text.lower().splitlines()))
    multiparts = [header for header in headers if "multipart/" in header or "message/" in header]
    if len(multiparts) > MOST_MULTIPARTS or len(headers) - len(multiparts) > MOST_PARTS:
        return f"{MOST_PARTS} parts, in {MOST_MULTIPARTS} multiparts"
    if any(len(header) > LONGEST_CONTENT_TYPE for header in headers):
        return f"{LONGEST_CONTENT_TYPE:,} characters in a Content-Type"
    return ""


def _check_mime(text: str) -> Steps:
    message = message_from_bytes(text.encode())
    parts = [part for part in message.walk() if part.get_content_maintype() != "multipart"]
    if not parts:
        raise ValueError("it has no part that begins with its MIME boundary")
    has_handler = False  # which brings types of its own
    for number, part in enumerate(parts, 1):
        content, kind = _content_of(part), part.get_content_type()
        if kind in ("text/plain", "text/x-not-multipart", _SCRIPT):
            kind = _type_of(content) or kind
        has_handler = has_handler or kind == _HANDLER
        try:
            if kind in _PART_TYPES:
                yield from _check_content(kind, content)
            elif content.strip() and not has_handler and not _COMPRESSED.fullmatch(kind):
                is_untyped = kind == "text/plain"
                raise ValueError(_why_it_has_no_type(content) if is_untyped else f"its type {quoted(kind)} is unknown")
        except ValueError as error:
            raise ValueError(f"part {number}: {error}") from None
        yield


def _content_of(part: Message) -> str:
    content = part.get_payload(decode=True)
    return content.decode(errors="replace") if isinstance(content, bytes) else ""


def _check_content(kind: str, text: str) -> Steps:
    if kind == _CONFIG:
        yield from _check_yaml(text, yaml.MappingStartEvent, "names and their values, such as packages: [git]")
    elif kind == _ARCHIVE:
        yield from _check_yaml(text, yaml.SequenceStartEvent, "a list")
    elif kind == _PATCH:
        _check_patch(text)
    elif kind == _JINJA:
        yield from _check_template(text)


def _check_patch(text: str) -> None:
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(text.lstrip().removeprefix("#cloud-config-jsonp")), list):
            return
    raise ValueError("it must be a list in JSON")


def _check_template(text: str) -> Steps:
    """What it comes to depends on the VM, so only what no template could mend is refused."""
    first_line, _, body = text.partition("\n")
    if not re.fullmatch(r"##\s*template:\s*jinja\s*", first_line, re.IGNORECASE):
        raise ValueError("its first line must be ## template: jinja, and no more")
    if _JINJA_MARK.match(body.lstrip()):
        return
    if (kind := _type_of(body)) not in (_CONFIG, _PATCH, _SCRIPT, _BOOTHOOK):
        raise ValueError(
            "the line after ## template: jinja must be #cloud-config, #cloud-boothook, or #! and a program"
        )
    if not _JINJA_MARK.search(body):
        yield from _check_content(kind, f"\n{body}")


def _check_yaml(text: str, root: type[yaml.Event], root_in_words: str) -> Steps:
    try:
        outline = _Outline(text)
        while outline.check_event():
            event = outline.get_event()  # type: ignore[no-untyped-call]
            if outline.is_at_the_root(event) and not isinstance(event, root):
                raise _problem(event, f"it must be {root_in_words}")
            outline.follow(event)
            yield
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"its YAML is broken: {line}{error.problem}") from None
    except yaml.reader.ReaderError as error:
        line_number = text.count("\n", 0, error.position) + 1
        raise ValueError(f"its YAML is broken: line {line_number} has a control character") from None


class _Outline(yaml.SafeLoader):
    """Finds what would make `yaml.safe_load` fail, without building what aliases may blow up to any size."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._has_document = False
        self._anchors: set[str] = set()
        self._open: list[str] = []  # what comes next in each collection: "key", "value" or "item"

    def is_at_the_root(self, event: yaml.Event) -> bool:
        is_empty = isinstance(event, yaml.ScalarEvent) and not event.value
        return isinstance(event, yaml.NodeEvent) and not self._open and not is_empty

    def follow(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.DocumentStartEvent):
            if self._has_document:
                raise _problem(event, "--- begins a second document")
            self._has_document = True
        elif isinstance(event, yaml.CollectionEndEvent):
            self._open.pop()
        elif isinstance(event, yaml.NodeEvent):
            self._note_anchor(event)
            self._enter(event)

    def _note_anchor(self, event: yaml.NodeEvent) -> None:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _problem(event, "* begins an alias that has no anchor; put the text in quotes")
        elif event.anchor in self._anchors:
            raise _problem(event, "that anchor is given twice")
        elif event.anchor:
            self._anchors.add(event.anchor)

    def _enter(self, event: yaml.NodeEvent) -> None:
        place = self._open[-1] if self._open else "item"
        if place != "item":
            self._open[-1] = "value" if place == "key" else "key"
        if isinstance(event, yaml.ScalarEvent):
            self._check_scalar(event, is_key=place == "key")
        elif isinstance(event, yaml.CollectionStartEvent):
            if place == "key":
                raise _problem(event, "a key must be a word; {{ }} needs the first line ## template: jinja, or quotes")
            if event.tag not in (None, "!") and event.tag not in self.yaml_constructors:
                raise _problem(event, "! begins a tag that is unknown")
            if len(self._open) >= DEEPEST_YAML:
                raise _problem(event, f"it is nested more than {DEEPEST_YAML} deep")
            self._open.append("key" if isinstance(event, yaml.MappingStartEvent) else "item")

    def _check_scalar(self, event: yaml.ScalarEvent, is_key: bool) -> None:
        if event.tag == "tag:yaml.org,2002:python/unicode" or (is_key and event.value in ("<<", "=")):
            return  # cloud-init adds that tag, and those keys are YAML's own
        tag = event.tag
        if tag in (None, "!"):
            tag = self.resolve(yaml.ScalarNode, event.value, event.implicit)
        try:
            self.construct_document(yaml.ScalarNode(str(tag), event.value))
        except (yaml.YAMLError, ValueError, LookupError, AttributeError, ArithmeticError):
            raise _problem(event, "that value cannot be read; put it in quotes") from None


def _problem(event: yaml.Event, text: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=event.start_mark)  # type: ignore[arg-type]
