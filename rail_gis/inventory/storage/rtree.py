"""Bulk updates of a layer's R-tree."""

import sqlite3

import numpy as np
import pandas as pd

from rail_gis.array_types import Array

_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])
_MIN_BULK_ROW_COUNT = 20_000  # fewer rows are inserted with SQL, in about 0.1 s


def update_rtree(db: sqlite3.Connection, table: str, fids: Array, boxes: Array) -> None:
    """Set the `boxes` (N, 4: min x, max x, min y, max y) of `fids`. NaN removes a row. The last box wins."""
    tree = f"rtree_{table}_geom"
    last = ~pd.Index(fids).duplicated(keep="last")
    fids, boxes = fids[last], boxes[last]
    has_box = np.isfinite(boxes).all(axis=1)
    if (
        len(fids) > _MIN_BULK_ROW_COUNT
        and 4 * len(fids) > db.execute(f"SELECT count(*) FROM {tree}_rowid").fetchone()[0]
    ):
        old = np.fromiter(db.execute(f"SELECT * FROM {tree}"), np.dtype((float, 5)))
        old = old[~np.isin(old[:, 0], fids)]
        _bulk_load_tree(
            db, tree, np.r_[old[:, 0].astype(int), fids[has_box]], np.vstack([old[:, 1:], boxes[has_box]])
        )
        return
    db.executemany(f"DELETE FROM {tree} WHERE id = ?", zip(fids[~has_box].tolist()))
    db.executemany(
        f"INSERT OR REPLACE INTO {tree} VALUES (?, ?, ?, ?, ?)",
        zip(fids[has_box].tolist(), *boxes[has_box].T.tolist(), strict=True),
    )


def read_extent(db: sqlite3.Connection, table: str) -> list[float | None]:
    """Read min x, max x, min y and max y from the root node."""
    root = _read_root_node(db, f"rtree_{table}_geom")
    boxes = np.frombuffer(root, _CELL, int.from_bytes(root[2:4]), 4)["box"]
    return _compute_envelopes(boxes, np.zeros(1, int))[0].tolist() if len(boxes) else [None] * 4


def _read_root_node(db: sqlite3.Connection, tree: str) -> bytes:
    return bytes(db.execute(f"SELECT data FROM {tree}_node WHERE nodeno = 1").fetchone()[0])


def _bulk_load_tree(db: sqlite3.Connection, tree: str, ids: Array, boxes: Array) -> None:
    """Rebuild the tree by sort-tile-recursive loading, writing SQLite's node pages directly as GDAL does.

    For 200,000 points this takes a quarter of the CPU time of SQL inserts. A node holds the tree's depth
    (only in the root, node 1), its cell count and the cells.
    """
    size = len(_read_root_node(db, tree))
    fanout = (size - 4) // _CELL.itemsize
    for suffix in ("node", "rowid", "parent"):
        db.execute(f"DELETE FROM {tree}_{suffix}")
    boxes, depth, first = _round_outward(boxes), 0, 2
    while True:
        order = _sort_tiles(boxes, fanout)
        cells = np.empty(len(ids), _CELL)
        cells["id"], cells["box"] = ids[order], boxes[order]
        starts = np.arange(0, max(len(ids), 1), fanout)
        is_root = len(starts) == 1
        numbers = np.arange(len(starts)) + (1 if is_root else first)
        db.executemany(
            f"INSERT INTO {tree}_node VALUES (?, ?)",
            (
                (number, _encode_node(cells[start : start + fanout], depth * is_root, size))
                for number, start in zip(numbers.tolist(), starts.tolist(), strict=True)
            ),
        )
        by_id = np.argsort(ids[order])
        db.executemany(
            f"INSERT INTO {tree}_{'parent' if depth else 'rowid'} VALUES (?, ?)",
            zip(ids[order][by_id].tolist(), numbers[by_id // fanout].tolist(), strict=True),
        )
        if is_root:
            return
        ids, boxes, depth, first = (
            numbers,
            _compute_envelopes(boxes[order], starts),
            depth + 1,
            first + len(starts),
        )


def _encode_node(cells: Array, depth: int, size: int) -> bytes:
    return (depth.to_bytes(2) + len(cells).to_bytes(2) + cells.tobytes()).ljust(size, b"\0")


def _round_outward(boxes: Array) -> Array:
    rounded, outward = boxes.astype(np.float32), np.array([-np.inf, np.inf] * 2, np.float32)
    inside = (boxes - rounded) * np.sign(outward) > 0
    return np.where(inside, np.nextafter(rounded, outward), rounded)


def _sort_tiles(boxes: Array, fanout: int) -> Array:
    """Return the sort-tile-recursive order of `boxes`: in slices by x, and within each slice by y."""
    per_slice = fanout * int(np.sqrt(len(boxes) / fanout) + 1)
    by_x = np.argsort(boxes[:, 0], kind="stable")
    return np.asarray(by_x[np.lexsort([boxes[by_x, 2], np.arange(len(boxes)) // per_slice])])


def _compute_envelopes(boxes: Array, starts: Array) -> Array:
    low, high = np.minimum.reduceat(boxes, starts), np.maximum.reduceat(boxes, starts)
    return np.where([True, False, True, False], low, high)
