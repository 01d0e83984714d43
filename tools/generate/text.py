"""What the generated files have in common."""

import re
from pathlib import Path

from common.api.fields.model import Field

WIDTH = 120
SPEC_TABLE = "common/api/fields/spec.py"


def stale(root: Path, files: dict[str, str]) -> list[str]:
    """The paths under `root` that are missing, or hold something other than `files` says."""
    return [path for path, text in files.items() if not (root / path).exists() or (root / path).read_text() != text]


def without_links(markdown: str, *, keep_pages: bool) -> str:
    """For a reader who cannot follow links. With `keep_pages`, a link to another page leaves the page's path."""

    def plain(link: re.Match[str]) -> str:
        return f"{link[1]} (docs/{link[2]})" if keep_pages and link[2] else link[1]

    return re.sub(r"\[([^]]*)\]\(([^)#]*)[^)]*\)", plain, markdown)


def default_in_words(field: Field) -> str | None:
    if field.default is None:
        return field.unset
    return f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"


def fill_regions(text: str, table: str, regions: dict[str, str]) -> str:
    """Replaces the lines between "BEGIN GENERATED name, from table" and "END GENERATED name", indented like those."""
    marked = re.findall(rf"BEGIN GENERATED ([\w-]+), from {re.escape(table)}", text)
    if sorted(marked) != sorted(regions):
        raise ValueError(f"the file has the generated regions {marked}, but {table} fills {list(regions)}")
    for name, content in regions.items():
        begin = re.search(rf"^( *).*BEGIN GENERATED {name}(?![\w-]).*\n", text, re.MULTILINE)
        end = re.search(rf"^.*END GENERATED {name}(?![\w-])", text, re.MULTILINE)
        if not begin or not end or end.start() < begin.end():
            raise ValueError(f"the generated region {name} has no end")
        lines = "".join(f"{begin[1]}{line}\n" if line else "\n" for line in content.splitlines())
        text = text[: begin.end()] + lines + text[end.start() :]
    return text
