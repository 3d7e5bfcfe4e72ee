def test_rules_dialog_asks_before_overwriting_external_changes(run_in_qgis, tmp_path):
    def run_scenario(session, path):
        from pathlib import Path

        from qgis.PyQt.QtWidgets import QDialogButtonBox, QMessageBox
        from railgis.planning.rules_dialog import RulesDialog

        dialog, contents = RulesDialog(Path(path), session.create_context(), None), []
        dialog.editor.setPlainText("budget = 2")
        Path(path).write_text("budget = 3")
        for answer in (QMessageBox.StandardButton.Cancel, QMessageBox.StandardButton.Yes):
            QMessageBox.exec = lambda _, answer=answer: answer
            dialog.buttons.button(QDialogButtonBox.StandardButton.Save).click()
            contents.append(Path(path).read_text())
        return contents

    (tmp_path / "rules.toml").write_text("budget = 1")
    assert run_in_qgis(run_scenario, tmp_path / "rules.toml") == ["budget = 3", "budget = 2"]
