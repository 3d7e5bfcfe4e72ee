"""Reopening a processed run's cameras, to cut labelled images from their frames."""

from pathlib import Path

from rail_gis.inventory.routes import find_route
from rail_gis.vehicle.image_odometry import refine_positions
from rail_gis.vehicle.odometry.frame_positions import FramePositions
from rail_gis.vehicle.recording import Recording, locate_recordings, open_recordings
from rail_gis.vehicle.run_config import RunConfig
from rail_gis.vehicle.setting_checks import check_settings


def open_cameras(
    inventory: Path, run: RunConfig, sees: str, models: Path | None
) -> list[tuple[Recording, FramePositions]]:
    """Open and position the cameras with this `sees`, with their settings corrected as in `process_run`."""
    cameras = tuple(camera for camera in run.cameras if camera.sees == sees)
    if not cameras:
        return []
    recordings = open_recordings(run.model_copy(update={"cameras": cameras}), models)
    route = find_route(inventory, run.route)
    placements = refine_positions(recordings, locate_recordings(recordings, route), route)
    return [(checked.recording, checked.positions) for checked in check_settings(recordings, placements)]
