"""Registers and work orders on the route of `survey_factories`."""

from rail_gis import import_register
from tests.support.survey_factories import ROUTE, execute_sql

RAIL_HEADER = "Asset Number,Track,Rail,km from,km to,Grade,Year Rolled,Year Laid"


def import_rows(inventory, name, *lines, **options):
    path = inventory.with_name(name)
    path.write_text("\n".join(lines), "utf-8")
    return import_register(inventory, path, **options)


def query_rail(inventory, *fields, presence="present"):
    """Return the rounded measures and `fields` of each rail segment, along the route."""
    columns = ", ".join(["round(measure_from_m)", "round(measure_to_m)", *fields])
    where = "presence = ? AND status IS NOT 'rejected'"
    return execute_sql(
        inventory, f"SELECT {columns} FROM rail_segments WHERE {where} ORDER BY rail, 1", presence
    )


def query_contradictions(inventory):
    columns = "field, old_value, new_value, survey_id"
    return execute_sql(inventory, f"SELECT {columns} FROM changes WHERE change = 'contradicted' ORDER BY 1")


def insert_row(inventory, layer, /, **values):
    sql = f"INSERT INTO {layer} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
    execute_sql(inventory, sql, *values.values())


def insert_renewal_order(inventory, order_id, from_m, to_m, rail="left"):
    position = {"route": "R1", "track": "1", "rail": rail, "measure_from_m": from_m, "measure_to_m": to_m}
    insert_row(inventory, "work_orders", order_id=order_id, kind="renewal", state="open", **position)


def draw_rail(inventory, from_m, to_m, **values):
    """Add a left rail as an editor would, with only its geometry and `values`."""
    blob = b"GP\0\1" + (25832).to_bytes(4, "little") + ROUTE.extract_line(from_m, to_m, -0.75).wkb
    insert_row(inventory, "rail_segments", geom=blob, **values)
