"""Read each file `DIRECTORY/READER/*` with 300 MB of spare memory, and print errors and CPU times as JSON."""

import json
import resource
import sys
import time
from pathlib import Path

import openpyxl  # noqa: F401  # the reader imports it lazily, which must not count against the limit

from rail_gis import RailGisError, parse_mark
from rail_gis.comparison.register.reader import read_register_file
from rail_gis.drone.sources.orthophotos import read_orthophotos
from rail_gis.geo.linear_referencing.notation import parse_address
from rail_gis.geo.photogrammetry.exif import read_tags
from rail_gis.geo.photogrammetry.pose_reader import read_poses
from rail_gis.planning.config import parse_rules, read_rules_text
from rail_gis.vehicle.run_config import read_run_config
from rail_gis.vehicle.stereo.rig import read_rig
from rail_gis.vision.datasets.coco_boxes import read_coco
from rail_gis.vision.images import read_image

READERS = {
    "image": read_image,
    "tags": read_tags,
    "ortho": read_orthophotos,
    "register": lambda path: read_register_file(path, {}, None, None),
    "poses": lambda path: read_poses(path, ["1.jpg"], None),
    "run": read_run_config,
    "rules": lambda path: parse_rules(read_rules_text(path), path),
    "catalogue": lambda path: parse_mark("DO", catalogue=path),
    "rig": read_rig,
    "coco": lambda path: read_coco(path, ["pole"]),
    "mark": lambda path: parse_mark(path.read_text()),
    "km": lambda path: parse_address(path.read_text()),
}


def main():
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 300 * 2**20,) * 2)
    errors = {}
    for path in Path(sys.argv[1]).glob("*/*"):
        start_s = time.process_time()
        try:
            READERS[path.parent.name](path)
        except RailGisError as error:
            errors[f"{path.parent.name}/{path.name}"] = str(error), time.process_time() - start_s
    print(json.dumps(errors))


if __name__ == "__main__":
    main()
