"""YAML as a tree whose items know where they were written."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amg.options import nearest

MAX_BYTES = 128 * 1024
MAX_DEPTH = 20
MAX_ITEMS = 5000
"""Keys and values. An alias counts as all that it stands for, in depth too."""


@dataclass(frozen=True)
class Item:
    value: Any
    """A scalar, a list of items or a dict of items."""
    place: str
    """Such as "run.yaml: line 3"."""
    folder: Path = Path()
    """What a path here is relative to."""
    text: str = ""
    """A scalar as it was spelt: a file may be called 007."""

    @classmethod
    def word(cls, text: str, place: str) -> Item:
        return cls(text, place, Path(), text)

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.place}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this item's place before the message of a check that fails."""
        try:
            yield
        except (TypeError, ValueError) as error:
            raise self.error(str(error)) from None

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return [item.plain() for item in self.value] if isinstance(self.value, list) else self.value

    def section(self, name: str, keys: Iterable[str]) -> dict[str, Item]:
        """The entries that are not null, all of which have one of `keys`."""
        if not isinstance(self.value, dict):
            raise self.error(f"{name} must hold lines of `key: value`, not {self.plain()!r:.60}")
        keys = list(keys)
        for key, item in self.value.items():
            if key not in keys:
                raise item.error(f"unknown key {key!r:.60} in {name}; {nearest(key, keys)}")
        return {key: item for key, item in self.value.items() if item.value is not None}

    def path(self, name: str) -> Path:
        if not self.text:
            raise self.error(f"{name} must be the name of a file, not {self.plain()!r:.60}")
        return self.folder / os.path.expanduser(self.text)

    def with_entry(self, keys: list[str], new: Item) -> Item:
        """A copy that has `new` under a path of keys."""
        if not keys:
            return new
        entries = self.value if isinstance(self.value, dict) else {}
        below = entries.get(keys[0], Item(None, new.place))
        return Item(entries | {keys[0]: below.with_entry(keys[1:], new)}, self.place, self.folder)


def load(path: Path) -> Item:
    with path.open("rb") as stream:
        return _Parser(str(path), path.parent, True).parse(stream.read(MAX_BYTES + 1))


def with_setting(document: Item, setting: str) -> Item:
    """Apply a `--set amg.theta=0.5`."""
    name, equals, text = setting.partition("=")
    keys = name.strip().split(".")
    if not equals or not all(keys) or len(keys) > MAX_DEPTH:
        raise ValueError(f"--set takes KEY=VALUE, such as amg.theta=0.5, not {setting!r:.60}")
    parser = _Parser(f"--set {name}", Path(), False)
    return document.with_entry(keys, parser.parse(text.encode(errors="surrogateescape")))


def _spaced(blanks: re.Match[bytes]) -> bytes:
    """YAML allows tabs beside its punctuation and at the end of a line, but ruamel does not."""
    text, (start, end) = blanks.string, blanks.span()
    parts = (start and text[start - 1] in b":,-[{") or text[end : end + 1] in b"#\r\n]}"
    return blanks[0].replace(b"\t", b" ") if parts else blanks[0]


class _Parser:
    def __init__(self, source: str, folder: Path, numbered: bool) -> None:
        from ruamel.yaml import YAML

        self.source, self.folder, self.numbered = source, folder, numbered
        self.yaml = YAML(typ="safe", pure=True)

    def place(self, mark: Any) -> str:
        return f"{self.source}: line {mark.line + 1}" if self.numbered and mark else self.source

    def parse(self, text: bytes) -> Item:
        from ruamel.yaml.error import MarkedYAMLError, YAMLError

        if len(text) > MAX_BYTES:
            raise ValueError(f"{self.source}: a run file may have {MAX_BYTES // 1024} KiB at most")
        spaced = re.sub(rb"[ \t]+", _spaced, text)
        try:
            self.check_limits(self.yaml.parse(spaced))
            node = self.yaml.compose(text if spaced == text else self.requoted(spaced, text))
            return Item(None, self.source) if node is None else self.item(node, self.source)
        except MarkedYAMLError as error:
            cause = ": ".join(filter(None, (error.context, error.problem)))
            if "'\\t'" in cause:
                cause = "YAML takes spaces here, not a tab"
            elif "\N{NO-BREAK SPACE}".encode() in text:
                cause += "; the file has no-break spaces, which YAML takes for letters"
            raise ValueError(f"{self.place(error.problem_mark)}: {cause}") from None
        except (YAMLError, AssertionError) as error:  # ruamel asserts the version in %YAML
            cause = str(error).partition("\n")[0]
            raise ValueError(f"{self.source}: not YAML in UTF-8: {cause}") from None

    def requoted(self, spaced: bytes, text: bytes) -> str:
        """`spaced` with all that is in quotation marks as `text` has it."""
        letters, given = list(spaced.decode()), text.decode()
        for token in self.yaml.scan(spaced):
            if getattr(token, "style", None) in ("'", '"'):
                span = slice(token.start_mark.index, token.end_mark.index)
                letters[span] = given[span]
        return "".join(letters)

    def check_limits(self, stream: Iterable[Any]) -> None:
        """Measure the document from its events, before anything recurses over it."""
        from ruamel.yaml import events

        count = 0
        anchors: dict[str, tuple[int, int]] = {}  # the items and the height of each
        opened: list[list[Any]] = []  # the anchor, the count before it and the greatest depth
        for event in stream:
            place, height = self.place(event.start_mark), 0
            if isinstance(event, events.AliasEvent):
                if event.anchor not in anchors:
                    raise ValueError(f"{place}: *{event.anchor} names no finished anchor above it")
                items, height = anchors[event.anchor]
                count += items
            elif isinstance(event, events.ScalarEvent):
                count, anchors[event.anchor] = count + 1, (1, 0)
            elif isinstance(event, events.CollectionStartEvent):
                anchors.pop(event.anchor, None)
                opened.append([event.anchor, count, 0])
                count += 1
            elif isinstance(event, events.CollectionEndEvent):
                anchor, before, deepest = opened.pop()
                height = deepest - len(opened)
                anchors[anchor] = count - before, height
            if opened:
                opened[-1][2] = max(opened[-1][2], len(opened) + height)
            if len(opened) + height > MAX_DEPTH:
                raise ValueError(f"{place}: nested more than {MAX_DEPTH} deep, aliases included")
            if count > MAX_ITEMS:
                raise ValueError(f"{place}: over {MAX_ITEMS} keys and values, aliases included")

    def item(self, node: Any, place: str) -> Item:
        kind = str(node.tag).removeprefix("tag:yaml.org,2002:")
        if (node.id, kind) == ("mapping", "map"):
            return Item(self.entries(node), place, self.folder)
        if (node.id, kind) == ("sequence", "seq"):
            items = [self.item(part, self.place(part.start_mark)) for part in node.value]
            return Item(items, place, self.folder)
        if node.id != "scalar" or kind not in ("null", "bool", "int", "float", "str", "timestamp"):
            raise ValueError(f"{place}: the tag {kind!r} has no meaning in a run file")
        try:
            value = self.yaml.constructor.construct_object(node)
        except (ValueError, LookupError):  # it only looks like a number or a date
            value = node.value
        return Item(value, place, self.folder, node.value)

    def entries(self, node: Any) -> dict[str, Item]:
        own: dict[str, Item] = {}
        for key, value in node.value:
            place = self.place(key.start_mark)
            if key.id != "scalar":
                raise ValueError(f"{place}: a key must be a word")
            if key.value in own:
                first = own[key.value].place.removeprefix(f"{self.source}: ")
                raise ValueError(f"{place}: the key {key.value!r} is repeated from {first}")
            own[key.value] = self.item(value, place)
        if merge := own.pop("<<", None):
            for part in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(part.value, dict):
                    raise merge.error("<< merges only mappings")
                own = part.value | own
        return own
