"""Export of one frame as an image file, for viewers that cannot seek in a video."""

from dataclasses import dataclass
from pathlib import Path

import cv2

from rail_gis.errors import InputError
from rail_gis.io.atomic_write import write_atomically
from rail_gis.vision.images import read_image
from rail_gis.vision.video import VideoReader


@dataclass(frozen=True)
class SavedFrame:
    """The result of `save_frame`.

    Attributes:
        image: The path of the PNG file.
        size_px: Its width and height.
    """

    image: str
    size_px: tuple[int, int]


def save_frame(run: Path, image: str, output: Path) -> SavedFrame:
    """Write one frame of a run at its stored size, to which the boxes of observations refer.

    Args:
        run: The run's directory.
        image: The frame's name in the `observations` layer, such as `top.mp4#12`.
        output: The PNG file to write.

    Returns:
        The file's path and size.

    Raises:
        InputError: The frame does not exist, or `output` is not a PNG name or is a file of the run.
    """
    run, output = Path(run), Path(output)
    if output.suffix.lower() != ".png":
        raise InputError(f"{output}: the frame is written as PNG. Give a name that ends in .png.")
    video, _, number = image.rpartition("#")
    source = run / (video if video and number.isdecimal() else image)
    if not source.is_file():
        raise InputError(
            f"{source}: no such file. Give the run's directory, and `image` as the inventory has it."
        )
    if output.exists() and (output.resolve().is_relative_to(run.resolve()) or output.samefile(source)):
        raise InputError(f"{output}: it is a file of the run. Write the frame somewhere else.")
    pixels = read_image(source)[0] if source == run / image else VideoReader(source).read_frame(int(number))
    with write_atomically(output, [source]) as path:
        path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return SavedFrame(str(output), (pixels.shape[1], pixels.shape[0]))
