"""What the table in spec.py is written in. tools/generate turns it into C++, the CRD and the reference."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Schema = dict[str, Any]  # OpenAPI, as a CRD has it.
Default = bool | int | str  # As it is written in a manifest.

STRING: Schema = {"type": "string"}
ANY_OBJECT: Schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def plain_literal(default: Default) -> str:
    return f'"{default}"' if isinstance(default, str) else str(default).lower()


@dataclass(frozen=True, kw_only=True)
class Enum:
    name: str
    words: Sequence[str]

    @staticmethod
    def constant(word: str) -> str:
        return f"k{word[0].upper()}{word[1:]}"


@dataclass(frozen=True, kw_only=True)
class Value:
    """The type of a field that has no fields of its own. The functions below make the usual ones."""

    accepts: str  # For the reference.
    schema: Schema | None  # None where the CRD's entry is written by hand.
    cpp: str | None = None  # None for a field that has no member.
    # A C++ call with `{node}` in it, which reports a bad value and gives a std::optional. None where a Rule reads it.
    read: str | None = None
    always_gives: bool = False  # `read` gives the member's own type instead.
    fallback: str | None = None  # C++ for the member of an absent field, in place of its default.
    literal: Callable[[Default], str] = plain_literal  # A default in C++. Raises ValueError if it is not allowed.
    suffix: str = ""  # The member's unit.
    enum: Enum | None = None
    bounds_in_schema: bool = True  # If not, the CRD's description states them.


@dataclass(frozen=True)
class Rule:
    """A check across fields: a function of common/api/rules.h. It runs once the entries above it have been read."""

    function: str
    _: KW_ONLY
    option: str | None = None  # The member of ParseOptions that switches it on.


@dataclass(frozen=True)
class Member:
    """A C++ member that no field names. Hand-written code fills it."""

    cpp: str
    name: str
    doc: str
    _: KW_ONLY
    default: Default | None = None


@dataclass(frozen=True)
class Object:
    """The type of a field that has fields of its own."""

    name: str  # Of its C++ struct and its reader.
    entries: Sequence["Field | Rule | Member"]
    _: KW_ONLY
    # Where the values go: in a struct of their own, the enclosing struct, a map from name to text, or nowhere.
    kept_in: Literal["struct", "parent", "map", "nothing"] = "struct"
    crd: Schema = field(default_factory=dict)  # Added to its schema.

    @property
    def fields(self) -> list["Field"]:
        return [entry for entry in self.entries if isinstance(entry, Field)]

    def objects(self) -> Iterator["Object"]:
        """Every object within it, and then itself. One that is used twice comes twice."""
        for each in self.fields:
            if isinstance(each.type, Object):
                yield from each.type.objects()
        yield self


@dataclass(frozen=True)
class Field:
    name: str
    type: Value | Object
    doc: str  # Markdown, with links as from docs/. It is also the CRD's description and the member's comment.
    _: KW_ONLY
    default: Default | None = None
    unset: str | None = None  # In words, what holds without the field, where that is no fixed value.
    derive: str | None = None  # A function of rules.h that computes the default from the fields read so far.
    optional: bool = False  # The member is a std::optional.
    required: str | None = None  # An example of a value, for the message that asks for one.
    member: str | None = None  # By default the name in snake_case, with its unit.
    section: str | None = None  # The table of docs/manifest.md that lists a top-level field.
    read_before: str | None = None  # A field above it. Problems on one line come in the order of reading.
    crd: Schema = field(default_factory=dict)  # Added to its schema.

    @property
    def member_name(self) -> str:
        return self.member or snake_case(self.name) + (self.type.suffix if isinstance(self.type, Value) else "")


@dataclass(frozen=True)
class ClientSetting:
    """A librdkafka setting that `kafka.config` allows. With neither bounds nor choices, its value is a name."""

    name: str
    clients: Literal["producers", "consumers", "all"]
    _: KW_ONLY
    bounds: tuple[int, int] | None = None
    choices: Sequence[str] = ()


def cpp_words(words: Sequence[str]) -> str:
    return "{" + ", ".join(f'"{word}"' for word in words) + "}"


def one_of(words: Sequence[str]) -> str:
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} or {last}" if others else last


def _checked(default: Default, allowed: bool, cpp: str) -> str:
    if not allowed:
        raise ValueError(f"the default {default} is not a value that its field allows")
    return cpp


def _amount(text: Default, units: dict[str, int]) -> int:
    match = re.fullmatch(rf"(\d+)({'|'.join(units)})", str(text))
    if not match:
        raise ValueError(f"{text} is not a whole number with one of the units {', '.join(units)}")
    return int(match[1]) * units[match[2]]


def _millis(text: Default) -> int:
    return _amount(text, {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000})


def _number(number: int) -> str:
    return f"{number:,}".replace(",", "'") if number >= 10_000 else str(number)


def boolean() -> Value:
    return Value(accepts="boolean", schema={"type": "boolean"}, cpp="bool", read="reader.boolean({node})")


def integer(low: int, high: int, *, at_least: str | None = None) -> Value:
    """`at_least` names an earlier field of the same object, which raises the lower bound and gives the default."""
    least = f"std::max({low}, out.{snake_case(at_least)})" if at_least else str(low)
    return Value(
        accepts=f"{low:,} to {high:,}" + (f", and at least `{at_least}`" if at_least else ""),
        schema={"type": "integer", "minimum": low, "maximum": high},
        cpp="int",
        read=f"reader.integer({{node}}, {least}, {_number(high)})",
        fallback=least if at_least else None,
        literal=lambda default: _checked(default, low <= int(default) <= high, _number(int(default))),
    )


def duration(shortest: str, longest: str | None = None) -> Value:
    bounds = [_millis(bound) for bound in (shortest, longest) if bound]

    def literal(default: Default) -> str:
        length = _millis(default)
        return _checked(default, bounds[0] <= length <= _millis(longest or default), _number(length))

    return Value(
        accepts=f"duration, {shortest} to {longest}" if longest else f"duration, at least {shortest}",
        schema=STRING,
        cpp="Millis",
        read=f"reader.duration({{node}}, {', '.join(map(_number, bounds))})",
        literal=literal,
        suffix="_ms",
        bounds_in_schema=False,
    )


def choice(enum: str, *words: str) -> Value:
    """One of the words, as a value of a C++ enum of that name."""
    return Value(
        accepts=one_of(words),
        schema=STRING | {"enum": list(words)},
        cpp=enum,
        read=f"read_{snake_case(enum)}(reader, {{node}})",
        literal=lambda default: _checked(default, default in words, f"{enum}::{Enum.constant(str(default))}"),
        enum=Enum(name=enum, words=words),
    )


def word(*words: str) -> Value:
    """One of the words, as text."""
    return text(one_of(words), f"read_word(reader, {{node}}, {cpp_words(words)})", STRING | {"enum": list(words)})


def text(accepts: str = "text", read: str | None = "reader.text({node})", schema: Schema = STRING) -> Value:
    return Value(accepts=accepts, schema=schema, cpp="std::string", read=read)


def name(max_length: int) -> Value:
    """Legal in the name of a topic or a file."""
    accepts = f"up to {max_length} letters, digits, `.`, `_` and `-`"
    return text(accepts, f"reader.name({{node}}, {max_length})", STRING | {"maxLength": max_length})


def object_name(kind: str) -> Value:
    return text(f"name of a {kind}", "read_object_name(reader, {node})")


def url(*schemes: str) -> Value:
    return text(f"{one_of(schemes)} URL", f"read_url(reader, {{node}}, {cpp_words(schemes)})")


def byte_quantity() -> Value:
    """A Kubernetes quantity, as it was written."""
    return text("quantity, at least 1Mi", "read_byte_quantity(reader, {node})", {"x-kubernetes-int-or-string": True})


def byte_count() -> Value:
    """A Kubernetes quantity, as a number of bytes."""
    return Value(
        accepts="quantity, at least 1Mi",
        schema={"x-kubernetes-int-or-string": True},
        cpp="std::uint64_t",
        read="read_byte_count(reader, {node})",
        literal=lambda default: _number(_amount(default, {"Mi": 1 << 20, "Gi": 1 << 30})),
    )


def text_map(read: str, schema: Schema | None = None) -> Value:
    """`read` gives the map itself, which is empty for an absent field."""
    return Value(
        accepts="map",
        schema=schema or {"type": "object", "additionalProperties": STRING},
        cpp="std::map<std::string, std::string>",
        read=read,
        always_gives=True,
    )
