def test_qt_names_exist_and_enums_are_scoped(run_in_qgis, plugin_source):
    """Unscoped enums such as `Qt.AlignTop` work in Qt 5 and raise in Qt 6."""

    def run_scenario(_session, directory):
        import ast
        import enum
        import functools
        from pathlib import Path

        violations, checked_count = [], 0
        for path in Path(directory).rglob("*.py"):
            nodes, names = list(ast.walk(ast.parse(path.read_text("utf-8")))), {}
            for node in nodes:
                if isinstance(node, ast.ImportFrom) and str(node.module).startswith(("qgis", "PyQt")):
                    exec(ast.unparse(node), names)
                    violations += [f"{path.name}: {node.module}"] * node.module.startswith("PyQt")
            for node in (node for node in nodes if isinstance(node, ast.Attribute)):
                first, *rest = text = ast.unparse(node).split(".")
                violations += [f"{path.name}: exec_"] * (node.attr == "exec_")
                if first not in names or not all(part.isidentifier() for part in rest):
                    continue
                checked_count += 1
                value = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, names[first])
                is_member = isinstance(value, (int, enum.Enum)) and type(value) is not int
                if value is None or (is_member and len(rest) == 1):
                    violations.append(f"{path.name}: {'.'.join(text)}")
        return violations, checked_count

    violations, checked_count = run_in_qgis(run_scenario, plugin_source)
    assert violations == []
    assert checked_count > 100
