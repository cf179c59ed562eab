"""Reading a component's attributes from its defs.yaml, to the same result as a declaration file.

Dagster reads `no` as false and `1.10` as 1.1, and evaluates every text as a template whose result
it reads as Python. So the document is parsed again here, and only `{{ ... }}` is evaluated.
"""

import re
from pathlib import Path
from typing import Any

import dagster as dg
from dagster.components.resolved.errors import ResolutionException
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from odvs.io.yaml import YamlError, parse_yaml, read_text
from odvs_assets.declarations.errors import DeclarationError, in_one_line

# As in SQL's '{{1, 2}, {3, 4}}', braces that no space or name follows are text.
_TEMPLATE = re.compile(r"\{\{(?=[\sA-Za-z_])(.+?)\}\}", re.DOTALL)


def read_attributes(context: dg.ResolutionContext) -> tuple[Path, dict[str, Any]] | None:
    """Parse a component's attributes as text, and return them with their file, if it has one."""
    if context.source_position_tree is None:
        return None
    place = context.source_position_tree.position
    path = Path(place.filename).absolute()
    try:
        # The file may hold other documents. This one ends where the next one's `---` starts.
        lines = read_text(path).splitlines(keepends=True)
        own = lines[place.start.line - 1 : place.end.line - (place.end.col == 1)]
        document = parse_yaml("\n" * (place.start.line - 1) + "".join(own), as_text=True)
    except YamlError as error:
        raise DeclarationError([f"{path}: it cannot be read: {in_one_line(error)}"]) from None
    return path, document.get("attributes", {})


def render(value: Any, context: dg.ResolutionContext, field: str = "") -> Any:
    """Evaluate the templates in a value, at any depth. Raises DeclarationError for an unset one.

    A text that is one template may give any object. If it gives '', its field is left out.
    """
    if isinstance(value, dict):
        made = {n: render(v, context, f"{field}.{n}".lstrip(".")) for n, v in value.items()}
        return {n: v for n, v in made.items() if v != "" or value[n] == ""}
    if isinstance(value, list):
        return [render(item, context, f"{field}[{at}]") for at, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if (first := _TEMPLATE.match(value)) and first.end() == len(value):
        return _evaluate(first[1], context, field)
    return _TEMPLATE.sub(lambda found: str(_evaluate(found[1], context, field)), value)


def _evaluate(expression: str, context: dg.ResolutionContext, field: str) -> Any:
    """Evaluate one Jinja expression in the component's scope."""
    template = "{{" + expression + "}}"
    try:
        # Within a list, a password such as 1.10 is not read as a number.
        [value] = context.resolve_value("{{ [(" + expression + ") | default(none)] }}")
    except ResolutionException as error:
        cause = str(error).strip().splitlines()[-1]
        raise DeclarationError([f"{field}: {template} cannot be evaluated: {cause}"]) from None
    if value is None:
        remedy = "Set the variable, or give a default as in {{ env('NAME', '') }}"
        raise DeclarationError([f"{field}: {template} has no value. {remedy}"])
    return value


class AsTypedInYaml(GenerateJsonSchema):
    """Generates the JSON schema of fields as people type them, for `dg check yaml` and editors.

    Those tools take `007` and `no` for a number and a boolean, and a template for plain text.
    """

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().str_schema(schema), {"type": "number"}, {"type": "boolean"}]}

    def model_field_schema(self, schema: Any) -> JsonSchemaValue:
        own = super().model_field_schema(schema)
        notes = {name: own.pop(name) for name in ("default",) if name in own}
        return {
            "anyOf": [*own.get("anyOf", [own]), {"type": "string", "pattern": r"\{\{"}],
            **notes,
        }
