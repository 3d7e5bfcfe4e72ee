"""Score several flight plans over the same simulated lines: `python benchmarks/flight_guide.py`."""

import tempfile
from pathlib import Path

from score_flight import main as score

import rail_gis

SEEDS = (2001, 2002)
FLIGHTS = [  # megapixels, height, pitch, step
    (12, 30, -45, 9),
    (12, 60, -45, 17),
    (12, 100, -45, 28),
    (45, 100, -45, 28),
    (12, 35, -45, 20),
    (12, 50, -90, 8),
]

if __name__ == "__main__":
    for megapixels, height_m, pitch_deg, step_m in FLIGHTS:
        print(f"\n{megapixels} MP, {height_m} m up, pitch {pitch_deg}, a photo every {step_m} m", flush=True)
        options = {"megapixels": megapixels, "height_m": height_m, "pitch_deg": pitch_deg, "step_m": step_m}
        with tempfile.TemporaryDirectory() as scratch:
            files = []
            for seed in SEEDS:
                directory = Path(scratch) / str(seed)
                rail_gis.simulate_flight(directory, seed, length_m=130, **options)
                rail_gis.process_flight(directory, directory / "inventory.gpkg")
                files += [directory / "inventory.gpkg", directory / "truth.gpkg"]
            score(files)
