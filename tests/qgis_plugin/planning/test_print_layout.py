from rail_gis import plan
from tests.support.survey_factories import execute_sql


def test_plan_layout_is_a3_and_paginates_orders(run_in_qgis, inventory_with_photo, tmp_path):
    def run_scenario(session, path, pdf):
        from qgis.core import QgsLayoutExporter
        from railgis.planning.print_layout import open_plan_layout

        context = session.create_context(path)
        layout = open_plan_layout(context)
        assert open_plan_layout(context) is layout
        assert QgsLayoutExporter(layout).exportToPdf(pdf, QgsLayoutExporter.PdfExportSettings()) == 0
        pages = [
            (page.pageSize().width(), page.pageSize().height()) for page in layout.pageCollection().pages()
        ]
        rows, map_item = layout.multiFrames()[0].contents(), layout.itemById("Map")
        orders = map_item.layers()[0].extent()
        return (
            pages,
            len(rows),
            rows[0][:2],
            map_item.extent().contains(orders),
            context.iface.openLayoutDesigner.call_count,
        )

    plan(inventory_with_photo)
    insert_sql = (
        "INSERT INTO work_orders (order_id, priority, state) SELECT 'own', 4, ? FROM km_posts LIMIT 60"
    )
    for state in ("open", "done"):
        execute_sql(inventory_with_photo, insert_sql, state)
    ((planned,),) = execute_sql(inventory_with_photo, "SELECT count(*) FROM work_orders WHERE rule NOT NULL")
    pages, rows, first, has_all, opened = run_in_qgis(
        run_scenario, inventory_with_photo, tmp_path / "plan.pdf"
    )
    assert pages == [[420, 297]] * 2
    assert (rows, first, has_all, opened) == (planned + 60, ["WO-0001", "at once"], True, 2)
    assert (tmp_path / "plan.pdf").stat().st_size > 10_000
