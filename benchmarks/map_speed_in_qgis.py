"""The part of map_speed.py that runs in the QGIS interpreter."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsExpressionContextUtils,
    QgsMapRendererParallelJob,
    QgsMapSettings,
    QgsProject,
    QgsRectangle,
)
from qgis.PyQt.QtCore import QSize

SIZE = QSize(1600, 900)
SCALES = (50, 150, 500, 770, 2500, 10_000, 25_000, 50_000, 100_000, 150_000, 250_000, 1_000_000)


@contextmanager
def measure_time(label: str) -> Iterator[None]:
    wall_start_s, cpu_start_s = time.perf_counter(), time.process_time()
    yield
    wall_s, cpu_s = time.perf_counter() - wall_start_s, time.process_time() - cpu_start_s
    print(f"{label:<22}{wall_s:6.2f} s  (CPU {cpu_s:.2f} s)", flush=True)


def main(inventory: Path) -> None:
    from railgis.data import layers
    from railgis.data.map_definition import InventoryMap

    with measure_time("load"):
        inventory_map = InventoryMap.load(inventory)
        layers.add_layers(inventory, inventory_map.definition)
        inventory_map.compute_extent()
    layers_by_table, tree = inventory_map.get_layers(), QgsProject.instance().layerTreeRoot()
    print(
        f"QGIS {Qgis.version()}, {layers_by_table['fasteners'].featureCount():,} fasteners on 1600 x 900 px"
    )
    center = layers_by_table["rail_segments"].getFeature(625).geometry().centroid().asPoint()
    for scale in SCALES:
        settings = QgsMapSettings()
        settings.setLayers([layer for layer in tree.checkedLayers() if layer.isSpatial()])
        settings.setDestinationCrs(layers_by_table["routes"].crs())
        settings.setOutputSize(SIZE)
        settings.setOutputDpi(96)
        m_per_px = scale * 0.0254 / 96 * 0.999  # stay below a rule's scale limit
        settings.setExtent(
            QgsRectangle.fromCenterAndSize(center, SIZE.width() * m_per_px, SIZE.height() * m_per_px)
        )
        expression_context = settings.expressionContext()
        expression_context.appendScope(QgsExpressionContextUtils.mapSettingsScope(settings))
        settings.setExpressionContext(expression_context)
        job = QgsMapRendererParallelJob(settings)
        with measure_time(f"redraw at 1:{scale:,}"):
            job.start()
            job.waitForFinished()
        job.renderedImage().save(str(inventory.with_name(f"{scale}.png")))


if __name__ == "__main__":
    app = QgsApplication([], True)
    app.initQgis()
    main(Path(sys.argv[1]))
    os._exit(0)  # QGIS may crash during interpreter shutdown
