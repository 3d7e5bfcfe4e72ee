"""The class names of the models that run on drone photos."""

SUPPORT_CLASSES = ["pole", "cantilever", "gantry"]
"""The structures that carry components."""
STRUCTURE_CLASSES = [*SUPPORT_CLASSES, "signal", "switch"]
COMPONENT_CLASSES = ["insulator", "electrical_component"]
KEYPOINT_CLASSES = ["pole_foot", "pole_top"]
"""Not assets. The second stage detects them, and they locate a pole more accurately than its box."""
CLASSES = STRUCTURE_CLASSES + COMPONENT_CLASSES
"""The classes that become assets."""
LABELS = CLASSES + KEYPOINT_CLASSES
"""All classes, in the order of `Detections.class_id`."""
