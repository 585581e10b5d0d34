"""Prints docs/settings.md, given the config's JSON Schema. `make schema` runs it.

python3 scripts/settings_page.py conf/tolmach.schema.json
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

INTRODUCTION = """\
<!-- Written by `make schema` from the config's types and their doc comments. Change those, and not this page. -->

# Settings

This page lists every setting of the config file, with its type, default and meaning.
[Configuration](configuration.md) explains how to write and check the file. For example, this changes two defaults:

```toml
lossy = "reject"

[timeouts]
first_byte = "2m"
```

- A **duration** is `"500ms"`, `"30s"`, `"10m"`, `"2h"` or a number of seconds.
- A **size** is `"500kB"`, `"64MiB"` or a number of bytes.
- An **address** is an IP address and a port, such as `"0.0.0.0:8080"`. A port alone means loopback.
- A **secret** is `{ env = "VARIABLE" }` or `{ file = "path" }`.
- A **target** is one model at one provider, written as `"provider/model"`.
- A **glob** is a name in which `*` stands for any text and `?` for one character.

A default of "none" means that the setting is unset or empty. A relative path starts at the config file's directory.
"""
FIRST_SECTIONS = ["providers", "routes", "keys", "teams"]
LAST_SECTION = "models"
# These say where a model rule applies, and would be lost among its settings.
FIRST_RULE_KEYS = ["match", "except", "on", "when", "like", "add"]
TYPE_NAMES = {"string": "text", "boolean": "true or false", "number": "number", "integer": "whole number"}
# The code's value for a limit that no model has.
NO_LIMIT = str(2**32 - 1)


class Page:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self.parts: list[str] = []
        # For the name of each table's definition, the heading under which its keys are listed.
        self.headings: dict[str, str] = {}
        self.unwritten: list[Schema] = []

    def write(self) -> str:
        settings: dict[str, Schema] = self.root["properties"]
        sections = {key: heading for key in sorted(settings, key=position) if (heading := self.heading_of(key))}
        for key, heading in sections.items():
            self.headings[self.table_in(settings[key])["name"]] = heading
        top_level = {key: setting for key, setting in settings.items() if key not in sections}
        self.add_section("## Top-level keys", self.root["description"], {"properties": top_level})
        for key, heading in sections.items():
            table = self.table_in(settings[key])
            about = f"{description(settings[key])} {description(table)}".strip()
            self.add_section(f"## {heading}", about, table)
        contents = ", ".join(f"[{heading}]({anchor(heading)})" for heading in sections.values())
        return "\n".join([INTRODUCTION, f"The file's tables are {contents}.\n", *self.parts])

    def forms(self, schema: Schema) -> list[Schema]:
        """The ways in which a value may be written. A form that has a title is not taken apart."""
        if "title" in schema:
            return [schema]
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return self.forms({**self.root["$defs"][name], "name": name})
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return [form for choice in choices for form in self.forms(choice)]
        if "enum" in schema:
            return [{"const": word} for word in schema["enum"] if word is not None]
        types = schema.get("type")
        return [{**schema, "type": kind} for kind in (types if isinstance(types, list) else [types]) if kind != "null"]

    def table_in(self, setting: Schema) -> Schema:
        """The table with fixed keys that a setting is, or holds several of. It is empty if there is none."""
        form = self.forms(setting)[0]
        if "properties" in form:
            return form
        return self.table_in(inner) if (inner := form.get("items") or named_values(form)) else {}

    def heading_of(self, key: str) -> str | None:
        setting = self.root["properties"][key]
        if not self.table_in(setting):
            return None
        form = self.forms(setting)[0]
        if "items" in form:
            return f"`[[{key}]]`"
        return f"`[{key}.NAME]`" if named_values(form) else f"`[{key}]`"

    def add_section(self, heading: str, about: str, table: Schema) -> None:
        first = table.get("required") or (FIRST_RULE_KEYS if table.get("name") == "ModelRule" else [])
        keys = sorted(table["properties"], key=lambda key: rank(key, first))
        rows = "".join(self.row(key, table) for key in keys)
        self.parts.append(
            f"{heading}\n\n{about}\n\n| Key | Type | Default | Meaning |\n| --- | --- | --- | --- |\n{rows}"
        )
        while self.unwritten:
            inner = self.unwritten.pop(0)
            self.add_section(f"### {self.headings[inner['name']]}", description(inner), inner)

    def row(self, key: str, table: Schema) -> str:
        setting = table["properties"][key]
        if not description(setting):
            sys.exit(f"The setting `{key}` has no description. Give its field a doc comment.")
        self.place_inner_table(key, table)
        forms = self.forms(setting)
        choices = self.forms(forms[0]["items"]) if "items" in forms[0] else forms
        words = [f"`{form['const']}`: {description(form)}" for form in choices if "const" in form and description(form)]
        default = "required" if key in table.get("required", []) else default_of(setting)
        return f"| `{key}` | {self.type_of(setting)} | {default} | {'<br>'.join([description(setting), *words])} |\n"

    def place_inner_table(self, key: str, table: Schema) -> None:
        inner = self.table_in(table["properties"][key])
        if not inner or inner["name"] in self.headings:
            return
        if inner["properties"].keys() <= table["properties"].keys():
            self.headings[inner["name"]] = self.headings[table["name"]]
        else:
            self.headings[inner["name"]] = f"`{key}`"
            self.unwritten.append(inner)

    def type_of(self, schema: Schema) -> str:
        *others, last = dict.fromkeys(self.name_of(form) for form in self.forms(schema))
        return f"{', '.join(others)} or {last}" if others else last

    def name_of(self, form: Schema) -> str:
        if "title" in form:
            return str(form["title"])
        if "const" in form:
            return f'`"{form["const"]}"`'
        if "properties" in form:
            return f"[table]({anchor(self.headings[form['name']])})"
        if "items" in form:
            length = f" (exactly {form['maxItems']})" if "maxItems" in form else ""
            return f"list of {self.type_of(form['items'])}{length}"
        if form["type"] == "object":
            return f"table (values: {self.type_of(values)})" if (values := named_values(form)) else "table"
        if form["type"] == "integer" and form.get("minimum"):
            return f"whole number from {form['minimum']}" + (f" to {form['maximum']}" if "maximum" in form else "")
        return TYPE_NAMES[form["type"]] if form["type"] else "any value"


def rank(key: str, first: list[str]) -> int:
    return first.index(key) if key in first else len(first)


def position(section: str) -> tuple[int, bool]:
    return rank(section, FIRST_SECTIONS), section == LAST_SECTION


def named_values(form: Schema) -> Schema | None:
    """What a table holds, if the user chooses its keys."""
    candidates = [form.get("additionalProperties"), *form.get("patternProperties", {}).values()]
    return next((values for values in candidates if isinstance(values, dict)), None)


def description(schema: Schema) -> str:
    return " ".join(schema.get("description", "").split())


def default_of(setting: Schema) -> str:
    value = setting.get("default")
    if value in (None, [], {}):
        return "none"
    text = json.dumps(value)
    if NO_LIMIT in text:
        return text.replace(NO_LIMIT, "no limit")
    return f"`{text}`"


def anchor(heading: str) -> str:
    return "#" + re.sub(r"[^\w-]", "", heading.lower())


if __name__ == "__main__":
    sys.stdout.write(Page(json.loads(Path(sys.argv[1]).read_text())).write())
