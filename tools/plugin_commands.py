"""Specifications of the engine's commands, constants and run.toml for the plugin, which cannot import it.

Options, types, limits, defaults and help come from the Typer app, so a new command or option appears in
Processing automatically. plugin_commands.toml adds GUI metadata such as titles.
"""

import ast
import inspect
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import datetime
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import typer
from pydantic import BaseModel
from typer.models import ArgumentInfo

import rail_gis
from rail_gis.cli import app
from rail_gis.exporting.formats import EXPORT_FORMATS
from rail_gis.inventory.storage.connection import FORMAT_TABLE
from rail_gis.review.actions import ACTIONS, NEW_ASSET_VALUES
from rail_gis.schema.asset_classes import ASSET_CLASSES
from rail_gis.schema.layers import LAYERS
from rail_gis.vehicle.run_config import CameraConfig, RunConfig, TrackRange

Description = dict[str, Any]

_OVERRIDES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_EXPORT_FORMATS = {".xlsx": EXPORT_FORMATS[".xlsx"]} | EXPORT_FORMATS  # the first is the default in QGIS
_KINDS = {bool: "flag", int: "integer", float: "number", str: "text", datetime: "date"}
_OUTPUT_KINDS = {"bool": "flag", "int": "number", "float": "number", "str": "text", "Path": "text"}


def describe_commands() -> list[Description]:
    return [_describe_command(command_path, function) for command_path, function in iter_commands(app)]


def describe_engine_constants() -> Description:
    """Return the values of `qgis_plugin/data/engine_constants.py`."""
    return {
        # The Export tab offers Shapefiles only as a ZIP, which needs one confirmation to overwrite.
        "export_format_labels": {
            suffix: entry.label for suffix, entry in _EXPORT_FORMATS.items() if suffix != ".shp"
        },
        "internal_table_prefix": f"{FORMAT_TABLE}_",
        "new_asset_values": NEW_ASSET_VALUES,
        "review_actions": {name: asdict(action) for name, action in ACTIONS.items()},
    }


def iter_commands(group: typer.Typer, prefix: tuple[str, ...] = ()) -> Iterator[tuple[list[str], Any]]:
    for command in group.registered_commands:
        if command.callback and not command.hidden:
            yield [*prefix, str(command.name)], command.callback
    for subgroup in group.registered_groups:
        if subgroup.typer_instance:
            yield from iter_commands(subgroup.typer_instance, (*prefix, str(subgroup.name)))


def _describe_command(command_path: list[str], function: Callable[..., None]) -> Description:
    name = "_".join(command_path).replace("-", "_")
    overrides = _OVERRIDES["commands"].get(name, {})
    summary = inspect.getdoc(function) or ""
    hints = get_type_hints(function, include_extras=True)
    parameters = [
        _describe_parameter(parameter, hints[parameter.name])
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "as_json"
    ]
    # A Processing parameter takes either files or something else, so an argument may need two.
    if alternative := overrides.get("alternative"):
        parameters[0] |= {"required": False, "alternative": alternative["name"]}
        parameters.insert(1, parameters[0] | {"kind": "file", "alternative": None} | alternative)
    for parameter in parameters:
        parameter |= _OVERRIDES["parameters"].get(parameter["name"], {})
        parameter |= overrides.get(parameter["name"], {})
        if isinstance(parameter.get("choices"), str):
            parameter["choices"] = _resolve_choices(parameter)
        if parameter.get("filter") == "export_formats":
            parameter["filter"] = ";;".join(
                f"{entry.label} (*{suffix})" for suffix, entry in _EXPORT_FORMATS.items()
            )
        parameter["advanced"] = parameter["name"] in overrides.get("advanced", ())
    return {
        "name": name,
        "subcommand": command_path,
        "title": overrides.get("title", summary.partition(".")[0]),
        "group": overrides.get("group", "Other"),
        "help": [
            " ".join(paragraph.split())
            for paragraph in [*summary.split("\n\n"), overrides.get("extra_help", "")]
            if paragraph
        ],
        "parameters": [parameter for parameter in parameters if parameter["kind"] != "none"],
        "outputs": _describe_outputs(function),
    }


def _describe_parameter(parameter: inspect.Parameter, hint: Any) -> Description:
    annotation, info = get_args(hint)
    annotation = _unwrap_optional(annotation)
    is_list = get_origin(annotation) is list
    annotation = get_args(annotation)[0] if is_list else annotation
    # Within Annotated, Typer stores an option's first declaration in `default`.
    declarations = [
        declaration
        for declaration in (info.default, *(info.param_decls or ()))
        if str(declaration).startswith("--")
    ]
    dashed = parameter.name.replace("_", "-")
    default_declaration = f"--{dashed}/--no-{dashed}" if annotation is bool else f"--{dashed}"
    flags = (declarations[0] if declarations else default_declaration).split("/")
    positional = isinstance(info, ArgumentInfo)
    name = parameter.name if positional else flags[0].removeprefix("--").replace("-", "_")
    default = None if parameter.default is parameter.empty else parameter.default
    return {
        "name": name,
        "flags": [] if positional else flags,
        "label": _format_label(name),
        "help": info.help or "",
        "required": parameter.default is parameter.empty,
        "default": getattr(default, "value", None if isinstance(default, Path | list | tuple) else default),
        "multiple": is_list,
        "min": info.min,
        "max": info.max,
        **_describe_kind(annotation, name, info.metavar),
    }


def _resolve_choices(parameter: Description) -> list[str]:
    if parameter["choices"] == "spatial_layers":
        return [name for name, layer in LAYERS.items() if layer.geometry]
    if parameter["choices"] == "comparable_layers":
        return [name for name, asset_class in ASSET_CLASSES.items() if asset_class.comparable]
    (choice_list,) = re.findall(r"(?:\w+, )*\w+ or \w+", parameter["help"])
    return re.split(", | or ", choice_list)


def _unwrap_optional(annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        return next(member for member in get_args(annotation) if member is not NoneType)
    return annotation


def _describe_kind(annotation: Any, name: str, metavar: str | None) -> Description:
    if get_origin(annotation) is Literal:
        return {"kind": "choice", "choices": [str(choice) for choice in get_args(annotation)]}
    if inspect.isclass(annotation) and issubclass(annotation, Enum):
        return {"kind": "choice", "choices": [choice.value for choice in annotation]}
    if get_origin(annotation) is tuple:
        return {"kind": "tuple"}
    if annotation is Path:
        kind = {"INV": "inventory", "DIR": "directory", "RUN": "directory"}.get(metavar or "", "file")
        return {"kind": f"{kind}_out" if name == "output" else kind}
    return {"kind": _KINDS[annotation]}


def _format_label(name: str) -> str:
    text = re.sub(r"_(m|mm|px|s|deg)$", r" (\1)", name).replace("(deg)", "(degrees)").replace("_", " ")
    return text[0].upper() + text[1:]


def _describe_outputs(function: Callable[..., None]) -> dict[str, str]:
    """Return the kinds of the result's scalar fields.

    The source is parsed, because importing requires torch.
    """
    try:
        function_name = re.findall(r"\brail_gis\.([a-z_]+)\(", inspect.getsource(function))[0]
        module = Path(rail_gis.__file__).parent / rail_gis._EXPORTS[function_name].replace(".", "/")
        fields = _collect_fields(ast.unparse(_find_definition(function_name, module).returns), module)
    except LookupError, FileNotFoundError:
        return {}  # the algorithm still has the JSON output RESULT
    types = {
        ast.unparse(node.target): ast.unparse(node.annotation).removesuffix(" | None") for node in fields
    }
    return {name: _OUTPUT_KINDS[kind] for name, kind in types.items() if kind in _OUTPUT_KINDS}


def _collect_fields(name: str, module: Path) -> list[ast.AnnAssign]:
    result = _find_definition(name, module)
    inherited = [field for base in result.bases for field in _collect_fields(ast.unparse(base), module)]
    return inherited + [node for node in result.body if isinstance(node, ast.AnnAssign)]


def _find_definition(name: str, module: Path) -> Any:
    """Return the AST of the function or class `name` in `module`, following imports."""
    for node in _parse_module(module):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return _find_definition(
                name, Path(rail_gis.__file__).parents[1] / str(node.module).replace(".", "/")
            )
    raise LookupError(f"{module} does not define {name}")


@cache
def _parse_module(module: Path) -> list[ast.stmt]:
    path = module / "__init__.py" if module.is_dir() else module.with_suffix(".py")
    return ast.parse(path.read_text("utf-8")).body


def describe_run_file() -> Description:
    """Return the form specification of the run.toml tables `run`, `camera` and `tracks`."""
    models: dict[str, type[BaseModel]] = {"run": RunConfig, "camera": CameraConfig, "tracks": TrackRange}
    return {
        table: list(_describe_keys(model, _OVERRIDES["run_file"][table])) for table, model in models.items()
    }


def _describe_keys(model: type[BaseModel], overrides: Description) -> Iterator[Description]:
    schema = model.model_json_schema()
    for name, key_schema in _iter_scalar_keys(schema, schema.get("$defs", {})):
        yield {
            "name": name,
            "label": _format_label(name),
            "kind": "choice" if "enum" in key_schema else key_schema["type"],
            "choices": key_schema.get("enum"),
            "default": key_schema.get("default"),
            "advanced": name not in overrides,
            **overrides.get(name, {}),
        }


def _iter_scalar_keys(schema: Description, definitions: Description) -> Iterator[tuple[str, Description]]:
    """Yield (dotted name, schema) for each key.

    Arrays of tables are skipped, because they have separate forms.
    """
    for name, key_schema in schema["properties"].items():
        resolved = key_schema | key_schema.get("anyOf", [{}])[0]
        if "$ref" in resolved:
            inner = _iter_scalar_keys(definitions[resolved["$ref"].rpartition("/")[2]], definitions)
            yield from ((f"{name}.{key}", inner_schema) for key, inner_schema in inner)
        elif name != "folder" and "$ref" not in resolved.get("items", {}):
            yield name, resolved
