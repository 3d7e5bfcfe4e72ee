SETUP = """
from rail_gis.labeling.pipeline import LabelledModel, LabelsResult
from rail_gis.training.pipeline import TrainingResult
def train(name, directory, *, labels, minutes, **_):
    if name == "marks":
        raise rail_gis.RailGisError("Too few labels.")
    scores = {"pole": {"labels": 9, "f1_before": None, "f1": 0.876}}
    verdict = f"{minutes:g} minutes on {labels[0].parent.name}"
    adopted = name == "structures"
    return TrainingResult(adopted, verdict, "", "", {}, None, "your photos", scores, 0.5, 2, [], {})
def survey(directory, inventory, *, models, **_):
    raise rail_gis.RailGisError(f"with {models}")
rail_gis.train, rail_gis.process_flight = train, survey
"""
LABELS = (
    "return LabelsResult('', "
    "[LabelledModel(m, [], 1, {}, {}) for m in ('marks', 'structures', 'components')], [])"
)


def test_training_dialog_trains_each_model_and_selects_only_adopted_ones(
    run_in_qgis, inventory, create_stub_engine
):
    def run_scenario(session, inventory, engine, directory):
        from qgis.PyQt.QtWidgets import QLabel, QTreeWidget

        panel = session.start_plugin(inventory, run_map_queries=False).panel
        survey, training_dialog = panel.survey, panel.survey.training_dialog
        survey.train_button.click()
        messages = [session.click_and_wait(training_dialog.train_button, panel.context)]
        session.set_engine_program(engine)
        training_dialog.minutes.setValue(3)
        messages.append(session.click_and_wait(training_dialog.train_button, panel.context))
        pages = [training_dialog.results.widget(index) for index in range(training_dialog.results.count())]
        row = pages[1].findChild(QTreeWidget).topLevelItem(0)
        survey.photos.setFilePath(directory)
        messages.append(session.click_and_wait(survey.process_button, panel.context))
        return messages, [page.findChild(QLabel).text() for page in pages], [row.text(n) for n in range(4)]

    models = inventory.with_name("Strecke Süd models")
    messages, summaries, row = run_in_qgis(
        run_scenario, inventory, create_stub_engine("labels", LABELS, SETUP), inventory.parent
    )
    assert "no labels" in messages[0]
    assert messages[1].splitlines() == [
        "The marks model is unchanged.",
        f"Later surveys use the new structures model, in {models}.",
        "The components model is unchanged.",
    ]
    assert messages[2] == f"with {models}"
    assert summaries[:2] == ["Too few labels.", "3 minutes on Strecke Süd labels\nScored on your photos."]
    assert row == ["Pole", "9", "", "0.88"]
