"""Streams chosen elements out of an XML file, with their line numbers."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from haizead.formats.errors import InputError
from haizead.formats.lines import MAX_CHARACTERS, opened

MAX_DEPTH = 16
MAX_ELEMENTS = 100_000  # within one of those chosen


def xml_elements(path: Path, roots: Collection[str], tags: Collection[str]) -> Iterator[tuple[int, Element]]:
    """Names come in lower case. Text is dropped: these formats keep everything in attributes."""
    with opened(path, "rb") as file:
        yield from elements_in(iter(partial(file.read, 2**16), b""), str(path), roots, tags)


def elements_in(
    chunks: Iterable[bytes | str], path: str, roots: Collection[str], tags: Collection[str]
) -> Iterator[tuple[int, Element]]:
    collector, size = _Collector(roots, tags), 0
    parser: Any = DefusedXMLParser(target=collector)
    collector.expat = expat = parser.parser
    try:
        for chunk in chunks:
            if (size := size + len(chunk)) > MAX_CHARACTERS:
                raise ValueError(f"larger than the limit of {MAX_CHARACTERS // 2**30} GiB")
            parser.feed(chunk)
            yield from collector.take()
        parser.close()
    except ParseError as error:
        raise InputError(f"{path}, line {error.position[0]}: not whole XML: {str(error).partition(':')[0]}") from None
    except DefusedXmlException:
        raise InputError(f"{path}, line {expat.CurrentLineNumber}: XML entities are not allowed") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}, line {expat.CurrentLineNumber}: {error}") from None
    yield from collector.take()


class _Collector:
    expat: Any

    def __init__(self, roots: Collection[str], tags: Collection[str]) -> None:
        self._roots = roots
        self._tags = tags
        self._depth = self._size = self._line = 0
        self._open: list[Element] = []
        self._whole: list[tuple[int, Element]] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.lower()
        if not self._depth and tag not in self._roots:
            raise ValueError(f"expected <{'> or <'.join(self._roots)}>, not <{tag[:40]}>")
        self._depth += 1
        if self._depth > MAX_DEPTH or self._size > MAX_ELEMENTS:
            raise ValueError(f"past the limit of {MAX_DEPTH} levels, or of {MAX_ELEMENTS:,} elements in an entry")
        if self._open or tag in self._tags:
            element = Element(tag, {name.lower(): value.strip() for name, value in attributes.items()})
            if self._open:
                self._open[-1].append(element)
            else:
                self._line = self.expat.CurrentLineNumber
            self._open.append(element)
            self._size += 1

    def end(self, _: str) -> None:
        self._depth -= 1
        if self._open:
            element = self._open.pop()
            if not self._open:
                self._whole.append((self._line, element))
                self._size = 0

    def take(self) -> list[tuple[int, Element]]:
        whole, self._whole = self._whole, []
        return whole
