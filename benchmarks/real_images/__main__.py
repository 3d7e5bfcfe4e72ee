"""Score the models on real images, and draw their errors.

    python -m benchmarks.real_images DATA -o OUTPUT [--set NAME ...] [--models DIR] [--day-models DIR]

DATA holds the public sets that docs/training.md lists. OUTPUT gets `figures.json`, and for each set
a directory with the detections and `errors-N.png`.
`cast-letters` needs rapidfuzz, and rapidocr for the comparison.
"""

import argparse
import json
from functools import partial
from pathlib import Path

from benchmarks.real_images import adaptation, clips, flights, letters, objects
from benchmarks.real_images.task import Task

SCORERS = {
    "fasteners-missing-clips": clips.score_missing_clips,
    "fasteners-missing-clips:adapt": adaptation.score_adaptation,
    "insulators": objects.score_insulators,
    "catenary-ground-views": objects.score_ground_views,
    "cast-letters": letters.score_cast_letters,
    "joints-side-view": letters.score_unmarked_rails,
    "korea-railway": flights.score_railway_flight,
    "tuniu": partial(flights.score_flight_without_railway, photo_directory="photos", dem="dsm.tif"),
    "brighton-beach": flights.score_flight_without_railway,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--set", choices=SCORERS, action="append", dest="sets", help="Default: all.")
    parser.add_argument("--models", type=Path, help="Weights to score. Default: the bundled ones.")
    parser.add_argument(
        "--day-models",
        type=Path,
        help="Has a subdirectory YYYYMMDD of weights for each held-out day of clips.",
    )
    arguments = parser.parse_args()
    figures = {}
    for name in arguments.sets or SCORERS:
        flight_directory = arguments.data / "flights" / name
        set_directory = (
            flight_directory if flight_directory.is_dir() else arguments.data / name.partition(":")[0]
        )
        task = Task(
            set_directory, arguments.output / name.replace(":", "-"), arguments.models, arguments.day_models
        )
        task.output_directory.mkdir(parents=True, exist_ok=True)
        figures[name] = {measure: round(float(value), 3) for measure, value in SCORERS[name](task).items()}
        print(
            name,
            *(f"  {measure}: {value:g}" for measure, value in figures[name].items()),
            sep="\n",
            flush=True,
        )
        (arguments.output / "figures.json").write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
