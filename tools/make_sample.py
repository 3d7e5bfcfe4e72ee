"""Regenerate `sample_data/`: `python tools/make_sample.py`. It needs ffmpeg with libx264."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import geopandas as gpd
from PIL import Image

import rail_gis
from rail_gis.simulation.vehicle.run import WEB_ROWS

SEED = 16
LENGTH_M = 130
SAMPLE = Path(__file__).parents[1] / "sample_data"


def encode_video(frames: Path, video: Path, filters: str, quality: int) -> None:
    input_options = ["-loglevel", "error", "-framerate", "25", "-i", frames / "%06d.jpg", "-vf", filters]
    codec_options = ["-c:v", "libx264", "-preset", "slow", "-crf", str(quality), "-pix_fmt", "yuv420p"]
    subprocess.run(["ffmpeg", *map(str, input_options), *codec_options, "-bitexact", str(video)], check=True)


def main(scratch: Path) -> None:
    flight, run = scratch / "flight", scratch / "run"
    rail_gis.simulate_flight(flight, SEED, length_m=LENGTH_M, megapixels=2.6, height_m=30)
    rail_gis.simulate_run(run, SEED, length_m=LENGTH_M, both_sides=False)
    for name in ("flight", "run"):
        shutil.rmtree(SAMPLE / name, ignore_errors=True)
        (SAMPLE / name).mkdir(parents=True)
    for photo in flight.glob("*.JPG"):
        with Image.open(photo) as image:
            tags = {"exif": image.getexif(), "xmp": image.info["xmp"]}
            image.save(SAMPLE / "flight" / photo.name, quality=27, optimize=True, **tags)
    shutil.copy(run / "route.geojson", SAMPLE)
    shutil.copy(run / "odometry.csv", SAMPLE / "run")

    settings = (run / "run.toml").read_text().replace(f"rows = {list(WEB_ROWS)}\n", "")
    rail_only = f"crop=iw:{WEB_ROWS[1] - WEB_ROWS[0]}:0:{WEB_ROWS[0]},scale=320:-1:flags=area"
    for frames in sorted(path for path in run.iterdir() if path.is_dir()):
        filters, quality = ("scale=720:-1:flags=area", 32) if frames.name == "top" else (rail_only, 22)
        encode_video(frames, SAMPLE / "run" / f"{frames.name}.mp4", filters, quality)
        settings = settings.replace(f'frames = "{frames.name}"', f'frames = "{frames.name}.mp4"')
    (SAMPLE / "run" / "run.toml").write_text(settings)

    # Only the tests read the ground truth, so it is excluded from the wheel.
    truth = SAMPLE.parent / "tests" / "sample_truth.gpkg"
    truth.unlink(missing_ok=True)
    for source in (flight / "truth.gpkg", run / "truth.gpkg"):
        for layer in gpd.list_layers(source)["name"]:
            gpd.read_file(source, layer=layer).to_file(truth, layer=layer, SPATIAL_INDEX="NO")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
