import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.map_fixtures import add_fastener_faults, add_flight_with_photo
from tests.support.survey_factories import execute_sql

RIGHT_RAIL_SQL = (
    "SELECT condition, status, site_visit, reviewed_by FROM fasteners WHERE rail = 'right' ORDER BY km"
)


@pytest.fixture
def inventory_with_faults(inventory):
    add_fastener_faults(inventory)
    return inventory


def test_queue_shortcuts_save_single_and_bulk_decisions_with_undo(
    run_in_qgis, inventory_with_faults, tmp_path
):
    def run_scenario(session, path, copy):
        import shutil

        from qgis.PyQt.QtCore import Qt, QTimer
        from qgis.PyQt.QtTest import QTest
        from railgis.review.tab import ReviewTab

        context = session.create_context(path)
        tab = ReviewTab(context)
        tab.show()
        session.wait_until_idle(context)
        queue = tab.queue
        tab.reviewer.setText("Zoë O'Neil")
        headings = [queue.tree.topLevelItem(index) for index in range(queue.tree.topLevelItemCount())]
        actual = {
            "headings": [heading.text(0).split(":")[0] for heading in headings],
            "first": queue.asset_details.title.text(),
        }

        def press_key(key, title=None, km_text=None):
            if title:
                queue.tree.setCurrentItem(
                    next(
                        item
                        for item in queue.items[::-1]
                        if title in item.title and km_text in item.row["km_text"]
                    )
                )
            QTest.keyClick(queue.tree, key)

        def submit_edit(name, text):
            dialog = session.find_open_dialog(queue)
            dialog.inputs[name].setCurrentText(text)
            dialog.accept()

        reject_button, no_fault_button = queue.tree.buttons["R"], queue.tree.buttons["N"]
        actual["buttons"] = [(reject_button.text(), no_fault_button.isEnabled())]
        press_key("r")
        actual["buttons"].append((reject_button.text(), no_fault_button.isEnabled()))
        actual["second"] = queue.asset_details.title.text()
        press_key("v", "Missing nut", "12.020")
        QTimer.singleShot(0, lambda: submit_edit("condition", "missing clip"))
        press_key("e", "Missing nut", "12.040")
        actual["edited"] = [
            item.row["condition"]
            for item in queue.items
            if item.text(1) == "edited" and item.table == "fasteners"
        ]
        press_key("n", "Missing nut", "12.040")
        QTimer.singleShot(0, lambda: submit_edit("steel_grade", "r260"))
        press_key("e", "ail", "")

        # A heading selects its undecided children, and hidden items are never selected.
        queue.tree.setCurrentItem(headings[1])
        press_key("r")
        actual["rejected"] = [item.text(1) for item in queue.items].count("rejected")
        QTest.keyClick(queue.tree, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
        queue.consequence_filter.setCurrentIndex(queue.consequence_filter.findData("fault"))
        queue.consequence_filter.activated.emit(0)
        queue.tree.setCurrentItem(headings[1])
        press_key("c")
        actual["left"] = queue.consequence_filter.itemText(0)
        shutil.copy(path, copy)
        return actual

    add_flight_with_photo(inventory_with_faults, tmp_path / "photos")
    execute_sql(inventory_with_faults, "UPDATE insulators SET status = 'rejected'")
    execute_sql(inventory_with_faults, "UPDATE equipment SET status = 'rejected'")
    copy = tmp_path / "copy.gpkg"  # copied while QGIS has the file open
    assert run_in_qgis(run_scenario, inventory_with_faults, copy) == {
        "headings": ["Safety", "Fault", "Fault", "Planning"],
        "first": "Missing: Pole",
        "second": "Missing nut, right rail, field side",
        "buttons": [["Still present (R)", False], ["Not an asset (R)", True]],
        "edited": ["missing_clip"],
        "rejected": 2,
        "left": "All: 1 to review",
    }
    reviewer = "Zoë O'Neil"
    assert execute_sql(copy, RIGHT_RAIL_SQL) == [
        ("missing_nut", "detected", 1, reviewer),
        ("normal", "confirmed", None, reviewer),
        ("missing_nut", "confirmed", None, reviewer),
        ("missing_clip", "detected", None, None),
    ]
    assert execute_sql(copy, "SELECT presence, status FROM poles WHERE reviewed_by = ?", reviewer) == [
        ("present", "detected")
    ]
    ((grade, basis, timestamp),) = execute_sql(
        copy, "SELECT steel_grade, grade_basis, reviewed_at FROM rail_segments WHERE fid = 2"
    )
    assert (grade, basis) == ("R260", "confirmed")
    assert abs(datetime.now(UTC) - datetime.fromisoformat(timestamp)) < timedelta(hours=1)


def test_decision_ignores_filters_and_fails_on_conflicts_and_locks(run_in_qgis, inventory_with_faults):
    def run_scenario(session, path, python):
        import subprocess

        from qgis.PyQt.QtTest import QTest
        from railgis.engine.process_runner import build_child_environment
        from railgis.map.tab import MapTab
        from railgis.review.tab import ReviewTab

        context = session.create_context(path)
        map_tab, tab = MapTab(context), ReviewTab(context)
        map_tab.band.hide()
        tab.show()
        session.wait_until_idle(context)
        queue, layer = tab.queue, map_tab.inventory_map.get_layers()["fasteners"]
        items_by_km = {item.row["km_text"]: item for item in queue.items}
        fids, get_field_index = (
            {km: item.row["fid"] for km, item in items_by_km.items()},
            layer.fields().indexOf,
        )

        def confirm_item(km, before_keypress=lambda: None):
            queue.tree.setCurrentItem(items_by_km[km])
            before_keypress()
            session.messages.clear()
            QTest.keyClick(queue.tree, "c")
            return items_by_km[km].text(1), "".join(session.messages)

        layer.setSubsetString("km < 12.05")
        layer.startEditing()
        layer.changeAttributeValue(fids["12.020"], get_field_index("owner_id"), "pending")
        layer.changeAttributeValue(fids["12.040"], get_field_index("status"), "rejected")
        actual = [confirm_item(km) for km in ("12.020", "12.040", "12.060")]
        other = session.open_layer(path, "fasteners")
        pending = [
            bool(other.getFeature(fids["12.020"])["owner_id"]),
            layer.getFeature(fids["12.020"])["owner_id"],
        ]
        assert layer.commitChanges()

        change = {fids["12.150"]: {get_field_index("condition"): "missing_nut"}}
        actual.append(confirm_item("12.150", lambda: other.dataProvider().changeAttributeValues(change)))

        lock_script = (
            "import sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\ndb.execute('BEGIN IMMEDIATE')\n"
        )
        lock_script += "print(flush=True)\ninput()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": build_child_environment()}
        with subprocess.Popen([python, "-c", lock_script, path], **pipes) as lock_process:
            lock_process.stdout.readline()
            actual.append(confirm_item("12.150"))
            lock_process.communicate(b"\n")
        actual.append(confirm_item("12.030"))
        return actual, pending

    actual, pending = run_in_qgis(run_scenario, inventory_with_faults, sys.executable)
    assert [decision for decision, _ in actual] == [
        "confirmed",
        "12.040",
        "confirmed",
        "12.150",
        "12.150",
        "confirmed",
    ]
    assert "unsaved edits" in actual[1][1]
    assert "changed or deleted since being displayed" in actual[3][1]
    assert actual[4][1] == "Not saved to fasteners. Strecke Süd.gpkg: database is locked"
    assert pending == [False, "pending"]
    assert execute_sql(
        inventory_with_faults, "SELECT status, owner_id FROM fasteners WHERE rail = 'right' ORDER BY km"
    ) == [
        ("confirmed", "pending"),
        ("rejected", None),
        ("confirmed", None),
        ("detected", None),
    ]


def test_queue_offers_adaptation_after_batch_of_decisions(run_in_qgis, inventory_with_faults):
    def run_scenario(session, path):
        from railgis.review import queue_page

        queue_page._ADAPTATION_DECISION_COUNT = 2
        context = session.create_context(path)
        messages, is_offered = [], []
        context.message_posted.connect(lambda text, _: messages.append(text))
        queue = queue_page.QueuePage(context)
        queue.show()
        queue.set_inventory_map(context.load_inventory_map())
        session.wait_until_idle(context)
        for item in [item for item in queue.items if item.table == "fasteners"][:2]:
            queue.tree.setCurrentItem(item)
            queue.tree.buttons["C"].click()
            is_offered.append(queue.adapt_button.isVisible())
        queue.adapt_button.click()
        session.wait_until_idle(context)
        queue_page._ADAPTATION_DECISION_COUNT = 20
        return is_offered, messages[-1]

    is_offered, message = run_in_qgis(run_scenario, inventory_with_faults)
    assert is_offered == [False, True]
    assert message.startswith("Fasteners. Too few decisions")
