"""The prior geometry of each class that a flight detects."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClassPrior:
    """The expected size and position of one class's objects.

    Attributes:
        layer: The inventory layer that stores them.
        centre_height_m: The nominal height of the centre above the ground.
        centre_height_sigma_m: The standard deviation of that height.
        centre_scatter_m: The standard deviation, between views, of the box's centre from the object's.
        size_m: The minimum and maximum of a box's longer side.
        is_on_ground: Whether it is upright and located by its foot.
        max_pole_distance_m: The horizontal distance within which a pole carries it; 0 if none does.
    """

    layer: str
    centre_height_m: float
    centre_height_sigma_m: float
    centre_scatter_m: float
    size_m: tuple[float, float]
    is_on_ground: bool = False
    max_pole_distance_m: float = 0.0


CLASS_PRIORS = {
    "pole": ClassPrior("poles", 4.4, 1.5, 0.35, (0.2, 20), is_on_ground=True),
    "cantilever": ClassPrior("equipment", 6.3, 1.2, 0.3, (0.8, 12), max_pole_distance_m=4.5),
    "gantry": ClassPrior("equipment", 8.8, 1.5, 0.45, (2, 60), max_pole_distance_m=25),
    "signal": ClassPrior("equipment", 3.0, 1.2, 0.3, (0.4, 12), is_on_ground=True),
    "switch": ClassPrior("equipment", 0.1, 0.3, 0.55, (2, 80)),
    "insulator": ClassPrior("insulators", 6.8, 1.8, 0.055, (0.1, 2.5), max_pole_distance_m=4.5),
    "electrical_component": ClassPrior("equipment", 7.5, 2.0, 0.13, (0.25, 4), max_pole_distance_m=3),
    "pole_foot": ClassPrior("poles", 0.0, 0.6, 0.08, (0.1, 2)),
    "pole_top": ClassPrior("poles", 8.8, 1.8, 0.07, (0.1, 2)),
}
