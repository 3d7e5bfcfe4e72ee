"""The options of `rail-gis train` reach the trainer. Training itself is stubbed out."""

import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from rail_gis.cli import app
from rail_gis.errors import InputError
from rail_gis.simulation.aerial.terrain import SEASONS, Landscape
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES


@pytest.fixture
def build_trainer(tmp_path, monkeypatch):
    trainers = []

    def capture_trainer(trainer, *_):
        trainers.append(trainer)
        raise InputError("stopped before training")

    def invoke_train(model, *options):
        result = CliRunner().invoke(app, ["train", model, "-o", str(tmp_path / "models"), *options])
        assert "stopped before training" in result.stderr
        return trainers.pop()

    monkeypatch.setattr("rail_gis.training.model_comparison.compare_on_renders", capture_trainer)
    return invoke_train


def test_train_minutes_replaces_step_budget(build_trainer):
    trainer = build_trainer("fasteners", "--minutes", "0.5")
    assert (trainer.seconds, trainer.steps) == (30, None)
    assert trainer.card.command.endswith("--minutes 0.5")


def test_train_fonts_adds_typefaces_except_held_out_ones(tmp_path, build_trainer):
    for name in ("Mill.ttf", "DejaVuSans-Bold.ttf"):
        shutil.copyfile(HELD_OUT_TYPEFACES[0], tmp_path / name)
    trainer = build_trainer("marks", "--fonts", str(tmp_path))
    assert [path.name for path in trainer.source.typefaces if path.parent == tmp_path] == ["Mill.ttf"]
    assert trainer.card.trained_on[-1].endswith("Mill")
    assert "--fonts FONTS" in trainer.card.command


def test_train_fonts_fails_when_directory_has_no_font(tmp_path):
    result = CliRunner().invoke(app, ["train", "marks", "-o", str(tmp_path / "m"), "--fonts", str(tmp_path)])
    assert (result.exit_code, "no .ttf or .otf font" in result.stderr) == (2, True)


@pytest.mark.parametrize("season", SEASONS)
def test_train_without_season_excludes_it_from_renders(build_trainer, monkeypatch, season):
    source = build_trainer("tracks", "--without-season", season).source
    monkeypatch.setattr(Landscape, "sample_random", lambda rng, backgrounds, seasons: seasons)
    assert set(source._sample_landscape(np.random.default_rng(0), [])) == set(SEASONS) - {season}
