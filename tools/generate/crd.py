"""A table as OpenAPI schemas, for the CRDs."""

from typing import Any

import yaml

from common.api.fields.model import ANY_OBJECT, Field, Object, Schema, Value
from tools.generate.text import default_in_words, without_links

WIDTH = 80  # The emitter passes it by up to a word, and the regions are indented.


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


Dumper.add_representer(list, Dumper.represent_list)


def description(field: Field) -> str:
    sentences = [field.doc]
    if isinstance(field.type, Value) and not field.type.bounds_in_schema:
        sentences.append(f"A {field.type.accepts}.")
    if default := default_in_words(field):
        sentences.append(f"By default {default}.")
    return without_links(" ".join(sentences), keep_pages=True)


def schema_of(kind: Value | Object) -> Schema | None:
    if isinstance(kind, Value):
        return kind.schema
    return ANY_OBJECT | kind.crd | {"properties": properties(kind)}


def properties(holder: Object) -> Schema:
    return {
        field.name: {"description": description(field)} | schema | field.crd
        for field in holder.fields
        if (schema := schema_of(field.type)) is not None
    }


def to_yaml(schema: Schema) -> str:
    return yaml.dump(schema, Dumper=Dumper, sort_keys=False, width=WIDTH)
