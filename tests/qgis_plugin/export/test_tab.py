def test_export_does_not_overwrite_sibling_file_without_consent(run_in_qgis, inventory, tmp_path):
    def run_scenario(session, inventory, output):
        from qgis.PyQt.QtWidgets import QMessageBox
        from railgis.export.tab import ExportTab

        context, questions, commands = session.create_context(inventory), [], []
        context.start_command = lambda _title, command, _on_success: commands.append(command[-1])
        tab = ExportTab(context)
        tab.format.setCurrentIndex(tab.format.findData(".csv"))
        session.stub_dialogs(output)
        for answer in (QMessageBox.StandardButton.Cancel, QMessageBox.StandardButton.Yes):
            QMessageBox.exec = lambda box, answer=answer: questions.append(box.text()) or answer
            tab.export_button.click()
        return questions, commands

    for name in ("line [1].csv", "line [1]_fasteners.csv", "other.csv"):
        (tmp_path / name).write_text("user data")
    questions, last_arguments = run_in_qgis(run_scenario, inventory, tmp_path / "line [1].csv")
    assert questions == ["The export may also replace line [1]_fasteners.csv. Continue?"] * 2
    assert last_arguments == ["--overwrite"]  # only after Yes
