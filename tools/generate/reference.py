"""A table as Markdown, for docs/manifest.md."""

from collections.abc import Iterable, Iterator, Sequence

from common.api.fields.model import ClientSetting, Field, Object, Value, one_of
from tools.generate.text import default_in_words

Row = Sequence[str]


def table(head: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(row)} |".replace("|  ", "| ") for row in [head, ["---"] * len(head), *rows]]
    # Markdown needs the blank lines between a table and the comments that mark it.
    return "\n".join(["", *lines, "", ""])


def rows_of(field: Field, prefix: str = "") -> Iterator[Row]:
    path = prefix + field.name
    accepts = field.type.accepts if isinstance(field.type, Value) else ""
    yield f"`{path}`", accepts, "required" if field.required else default_in_words(field) or "", field.doc
    if isinstance(field.type, Object):
        for inner in field.type.fields:
            yield from rows_of(inner, f"{path}.")


def field_tables(spec: Object) -> dict[str, str]:
    """By section."""
    sections: dict[str, list[Row]] = {}
    for field in spec.fields:
        if not field.section:
            raise ValueError(f"the field {field.name} needs the section of docs/manifest.md that is to list it")
        sections.setdefault(field.section, []).extend(rows_of(field))
    return {name: table(("field", "value", "default", "meaning"), rows) for name, rows in sections.items()}


def client_settings_table(settings: Sequence[ClientSetting]) -> str:
    def accepts(setting: ClientSetting) -> str:
        if setting.bounds:
            return f"{setting.bounds[0]:,} to {setting.bounds[1]:,}"
        return one_of(setting.choices) if setting.choices else "a name"

    rows = [(f"`{setting.name}`", setting.clients, accepts(setting)) for setting in settings]
    return table(("setting", "clients", "value"), rows)
