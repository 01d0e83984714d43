"""The C++ of a table: its types, and the functions that read them from a manifest."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from common.api.fields.model import (
    ClientSetting,
    Enum,
    Field,
    Member,
    Object,
    Rule,
    Value,
    cpp_words,
    plain_literal,
    snake_case,
)
from tools.generate.text import SPEC_TABLE, WIDTH, without_links

TEXT_MAP = "std::map<std::string, std::string>"
SCALAR_ZEROS = {"bool": "false", "int": "0", "Millis": "0", "std::uint64_t": "0"}


def source_file(includes: Sequence[str], blocks: Sequence[str], *, is_header: bool) -> str:
    """`includes` are written with their brackets or quotes. An empty one parts two groups."""
    # clang-format is off so that generating and checking the file need no formatter.
    parts = [
        f"// Generated from {SPEC_TABLE} by `make generate`. Do not edit.\n// clang-format off",
        *(["#pragma once"] if is_header else []),
        "\n".join(f"#include {each}" if each else "" for each in includes),
        "namespace millrace::spec {",
        *blocks,
        "}  // namespace millrace::spec",
    ]
    return "\n\n".join(parts) + "\n"


def comment(doc: str, indent: str = "") -> list[str]:
    prefix = f"{indent}// "
    return textwrap.wrap(
        without_links(doc, keep_pages=False),
        WIDTH,
        initial_indent=prefix,
        subsequent_indent=prefix,
        break_on_hyphens=False,
    )


def statement(code: str) -> str:
    """A line of a function's body. A long one is broken after commas that are outside string literals."""
    lines = [" "]
    for piece in re.split(r'(?<=,) (?=(?:[^"]*"[^"]*")*[^"]*$)', code):
        if len(lines[-1]) + 1 + len(piece) > WIDTH:
            lines.append("     ")
        lines[-1] += f" {piece}"
    return "\n".join(lines)


def objects_in(root: Object) -> list[Object]:
    """Each once, and before the first that holds it."""
    return list({each.name: each for each in root.objects()}.values())


def enums_in(root: Object) -> list[Enum]:
    types = [field.type for each in objects_in(root) for field in each.fields]
    return list({kind.enum.name: kind.enum for kind in types if isinstance(kind, Value) and kind.enum}.values())


def enum_type(enum: Enum) -> str:
    return f"enum class {enum.name} : std::uint8_t {{ {', '.join(map(enum.constant, enum.words))} }};"


def declaration(field: Field) -> str | None:
    kind = field.type
    cpp = kind.cpp if isinstance(kind, Value) else {"struct": kind.name, "map": TEXT_MAP}.get(kind.kept_in)
    if cpp is None:
        return None
    if field.optional:
        return f"std::optional<{cpp}> {field.member_name};"
    initial = None
    if isinstance(kind, Value) and field.default is not None:
        initial = kind.literal(field.default)
    elif isinstance(kind, Value) and kind.enum:
        initial = kind.literal(kind.enum.words[0])
    elif isinstance(kind, Value) and cpp in SCALAR_ZEROS:
        initial = str((kind.schema or {}).get("minimum", SCALAR_ZEROS[cpp]))
    return f"{cpp} {field.member_name}{f' = {initial}' if initial else ''};"


def members(holder: Object) -> Iterator[str]:
    for entry in holder.entries:
        if isinstance(entry, Member):
            initial = "" if entry.default is None else f" = {plain_literal(entry.default)}"
            yield from [*comment(entry.doc, "  "), f"  {entry.cpp} {entry.name}{initial};"]
        elif isinstance(entry, Rule):
            continue
        elif isinstance(entry.type, Object) and entry.type.kept_in == "parent":
            yield from members(entry.type)
        elif declared := declaration(entry):
            unset = f" Default: {entry.unset}." if entry.unset else ""
            yield from [*comment(entry.doc + unset, "  "), f"  {declared}"]


def struct(holder: Object) -> str:
    return "\n".join([f"struct {holder.name} {{", *members(holder), "};"])


def spec_types(spec: Object, constants: dict[str, int]) -> str:
    includes = ["<cstdint>", "<map>", "<optional>", "<string>", "", '"common/api/node.h"']
    includes += ['"common/api/params.h"', '"common/base/clock.h"']
    blocks = [
        "\n".join(f"inline constexpr int {name} = {value};" for name, value in constants.items()),
        "\n".join(map(enum_type, enums_in(spec))),
        *(struct(each) for each in objects_in(spec) if each.kept_in == "struct"),
    ]
    return source_file(includes, blocks, is_header=True)


def in_reading_order(holder: Object) -> list[Field | Rule]:
    entries = [entry for entry in holder.entries if not isinstance(entry, Member)]
    by_name = {field.name: field for field in holder.fields}
    for field in holder.fields:
        if field.read_before:
            entries.remove(field)
            entries.insert(entries.index(by_name[field.read_before]), field)
    return entries


def reader_name(name: str) -> str:
    return f"read_{snake_case(name)}"


def read_field(field: Field, holder: Object) -> str | None:
    kind, member = field.type, f"out.{field.member_name}"
    node = (
        f'reader.required(map, "{field.name}", "{field.required}")' if field.required else f'map.find("{field.name}")'
    )
    if isinstance(kind, Object):
        function = reader_name(kind.name)
        if field.optional:
            return f"if (const Node* given = {node}; is_set(given)) {function}(reader, given, {member}.emplace());"
        return f"{function}(reader, {node}, {member if kind.kept_in in ('struct', 'map') else 'out'});"
    if kind.read is None:
        return None
    read = kind.read.replace("{node}", node)
    if holder.kept_in == "nothing" or kind.cpp is None:
        return f"{read};"
    if holder.kept_in == "map":
        return f'if (const auto text = {read}) out["{field.name}"] = *text;'
    if field.optional or kind.always_gives:
        return f"{member} = {read};"
    return f"{member} = {read}.value_or({f'{field.derive}(out)' if field.derive else kind.fallback or member});"


def apply_rule(rule: Rule) -> str:
    return f"{f'if (options.{rule.option}) ' if rule.option else ''}{rule.function}(reader, map, out);"


def object_reader(holder: Object, signature: str) -> str:
    body = [f"const Node& map = reader.object(node, {cpp_words([field.name for field in holder.fields])});"]
    for entry in in_reading_order(holder):
        if code := apply_rule(entry) if isinstance(entry, Rule) else read_field(entry, holder):
            body.append(code)
    return "\n".join([f"{signature} {{", *map(statement, body), "}"])


def inner_readers(holder: Object, out_type: str) -> Iterator[str]:
    for field in holder.fields:
        if isinstance(inner := field.type, Object):
            fills = {"struct": inner.name, "map": TEXT_MAP}.get(inner.kept_in, out_type)
            yield from inner_readers(inner, fills)
            yield object_reader(
                inner, f"void {reader_name(inner.name)}(Reader& reader, const Node* node, {fills}& out)"
            )


def enum_signature(enum: Enum) -> str:
    return f"std::optional<{enum.name}> {reader_name(enum.name)}(Reader& reader, const Node* node)"


def client_setting(setting: ClientSetting) -> str:
    parts = [f'.name = "{setting.name}"', f".clients = Clients::{Enum.constant(setting.clients)}"]
    if setting.bounds:
        parts.append(f".bounds = std::pair{setting.bounds}")
    if setting.choices:
        parts.append(f".choices = {cpp_words(setting.choices)}")
    return f"      {{{', '.join(parts)}}},"


SPEC_SIGNATURE = "void read_spec(Reader& reader, const Node* node, const ParseOptions& options, StreamApp& out)"
SETTINGS_SIGNATURE = "const std::vector<ClientSetting>& client_settings()"


def spec_reader_header(spec: Object) -> str:
    headers = [f'"common/api/{name}.h"' for name in ("reader", "stream_app", "values")]
    blocks = [
        f"// Reads `spec` into `out`, which must hold the app's name and namespace already.\n{SPEC_SIGNATURE};",
        "\n".join(f"{enum_signature(enum)};" for enum in enums_in(spec)),
        f"// What `kafka.config` allows.\n{SETTINGS_SIGNATURE};",
    ]
    return source_file(["<optional>", "<vector>", "", *headers], blocks, is_header=True)


def spec_reader(spec: Object, settings: Sequence[ClientSetting]) -> str:
    includes = ['"common/api/spec_reader.h"', "", "<algorithm>", "<map>", "<string>", "<utility>", ""]
    includes += ['"common/api/login_rules.h"', '"common/api/rules.h"', '"common/api/topic_config.h"']
    rows = "\n".join(map(client_setting, settings))
    blocks = [
        "namespace {",
        *dict.fromkeys(inner_readers(spec, spec.name)),
        "}  // namespace",
        object_reader(spec, SPEC_SIGNATURE),
        *(
            f"{enum_signature(enum)} {{\n  return reader.choice<{enum.name}>(node, {cpp_words(enum.words)});\n}}"
            for enum in enums_in(spec)
        ),
        f"{SETTINGS_SIGNATURE} {{\n  static const std::vector<ClientSetting> settings = {{\n{rows}\n  }};\n"
        "  return settings;\n}",
    ]
    return source_file(includes, blocks, is_header=False)
