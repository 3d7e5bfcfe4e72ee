"""A track with known truth, and runs over it without images."""

from dataclasses import dataclass, replace
from datetime import date

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from rail_gis.inventory.repository import read_layer
from rail_gis.schema.layers import FAULTS
from rail_gis.survey import Survey, SurveyChunk
from tests.support.survey_factories import RAIL_OFFSET_M, ROUTE, UTM

SEATS = [(rail, side) for rail in RAIL_OFFSET_M for side in ("field", "gauge")]
_EMPTY_FRAME = gpd.GeoDataFrame(geometry=[])


@dataclass(frozen=True)
class SyntheticTrack:
    """Each table has the true `measure_m`, and in `confidence` a number that identifies each fastener."""

    fasteners: pd.DataFrame
    segments: pd.DataFrame

    @classmethod
    def generate(cls, seed, length_m, *, faulty=0.02, uneven_m=0.0, pitch_m=0.6):
        rng = np.random.default_rng(seed)
        sleepers_m = np.arange(0.3, length_m, pitch_m)
        fasteners = pd.DataFrame(SEATS * len(sleepers_m), columns=["rail", "side"]).assign(
            measure_m=(sleepers_m + rng.normal(0, uneven_m, len(sleepers_m))).repeat(4),
            confidence=np.arange(4 * len(sleepers_m)) / 1e7,
            condition="normal",
        )
        segments = []
        for rail in RAIL_OFFSET_M:
            ends_m = np.cumsum(np.r_[0, rng.uniform(18, 60, int(length_m / 18) + 1)])
            starts_m = ends_m[ends_m < length_m - 8]
            for from_m, to_m in zip(starts_m, [*starts_m[1:], length_m], strict=True):
                segments.append((rail, from_m, to_m, int(rng.integers(1970, 2015)), rng.uniform(2, 3)))
        segments = pd.DataFrame(
            segments, columns=["rail", "measure_from_m", "measure_to_m", "year", "step_m"]
        )
        return cls(fasteners, segments).with_wear(seed, faulty)

    def with_wear(self, seed, faulty=0.0, refitted=0.0):
        """Make the fraction `faulty` of the fasteners faulty, and repair `refitted` of the faults."""
        rng, condition = np.random.default_rng([seed, 1]), self.fasteners["condition"].to_numpy(copy=True)
        condition[rng.random(len(condition)) < refitted] = "normal"
        broken = rng.random(len(condition)) < faulty
        condition[broken] = rng.choice(FAULTS, broken.sum())
        return replace(self, fasteners=self.fasteners.assign(condition=condition))

    def with_renewal(self, rail, from_m, to_m, year):
        rail_segments = self.segments[self.segments["rail"] == rail]
        parts = [
            self.segments.drop(rail_segments.index),
            rail_segments.assign(measure_to_m=rail_segments["measure_to_m"].clip(upper=from_m)),
            rail_segments.assign(measure_from_m=rail_segments["measure_from_m"].clip(lower=to_m)),
            pd.DataFrame([(rail, from_m, to_m, year, 2.4)], columns=rail_segments.columns),
        ]
        segments = pd.concat(parts, ignore_index=True).query("measure_to_m > measure_from_m")
        return replace(self, segments=segments.sort_values(["rail", "measure_from_m"]))

    def make_run(
        self, name, year, covers=((0, np.inf),), *, offset_m=0.0, drift=0.0, web=True, route=ROUTE, **position
    ):
        """Build a run over the intervals `covers`, whose odometer has an offset and a drift."""
        rng = np.random.default_rng(list(name.encode()))
        position = {"route": route.route_id, "track": "1", "accuracy_m": 1.0} | position

        def to_logged_measure(true_m, noise_m=0.0):
            return true_m + offset_m + drift * true_m + rng.normal(0, noise_m, np.shape(true_m))

        def build_points(rows, noise_m):
            measure_m, across_m = (
                to_logged_measure(rows["measure_m"].to_numpy(), noise_m),
                rows["rail"].map(RAIL_OFFSET_M),
            )
            return rows.assign(
                **position,
                measure_m=measure_m,
                offset_m=across_m,
                km=route.measure_to_km(measure_m),
                km_text=route.measure_to_km_text(measure_m),
                geometry=shapely.points(route.measure_to_point(measure_m, across_m.to_numpy(float))),
            )

        def build_lines(rows):
            ends = {
                end: to_logged_measure(rows[end].to_numpy()) for end in ("measure_from_m", "measure_to_m")
            }
            spans = zip(*ends.values(), rows["rail"].map(RAIL_OFFSET_M), strict=True)
            shapes = [route.extract_line(*span) for span in spans]
            return rows.assign(route=position["route"], track=position["track"], **ends, geometry=shapes)

        def build_chunk(from_m, to_m):
            from_m, to_m = max(from_m, 0), min(to_m, self.segments["measure_to_m"].max())
            within = f"{from_m} < measure_m < {to_m}"
            sightings = {"fasteners": build_points(self.fasteners.query(within), 0.004)}
            if web:
                segments = self.segments.query(f"measure_to_m > {from_m + 1} and measure_from_m < {to_m - 1}")
                joints = segments[["rail"]].assign(measure_m=segments["measure_from_m"])
                marks = segments.assign(
                    side="field",
                    measure_m=[_list_mark_measures_m(segment) for segment in segments.itertuples()],
                )
                marks = (
                    marks.explode("measure_m").dropna().astype({"measure_m": float}).reset_index(drop=True)
                )
                segments = segments.assign(**segments[["measure_from_m", "measure_to_m"]].clip(from_m, to_m))
                sightings |= {
                    "rail_joints": build_points(joints.query(within), 0.02),
                    "rolling_marks": build_points(
                        marks.query(within)[["rail", "side", "year", "measure_m"]], 0.04
                    ),
                    "rail_segments": build_lines(segments.drop(columns="step_m")),
                }
            covered = [(layer, rail, from_m, to_m) for layer in sightings for rail in RAIL_OFFSET_M]
            covered = pd.DataFrame(covered, columns=["layer", "rail", "measure_from_m", "measure_to_m"])
            evidence = pd.DataFrame(
                {"key": sightings["fasteners"].index, "layer": "fasteners", "image": name}
            )
            return SurveyChunk(
                sightings,
                evidence.assign(score=sightings["fasteners"]["confidence"].to_numpy()),
                build_lines(covered),
            )

        parts = (build_chunk(*interval) for interval in covers)
        return Survey(
            name,
            "run",
            name,
            name,
            date(year, 5, 12),
            UTM,
            {},
            {},
            pd.DataFrame(),
            _EMPTY_FRAME,
            1,
            chunks=parts,
        )


def _list_mark_measures_m(segment):
    first_m = np.ceil((segment.measure_from_m + 0.5) / segment.step_m) * segment.step_m
    return np.arange(first_m, segment.measure_to_m - 0.5, segment.step_m)


def compute_link_accuracy(path):
    """Return the fraction of true fasteners that correspond to exactly one asset, one to one."""
    observations = read_layer(path, "observations").query("layer == 'fasteners'")
    pure = observations.groupby("asset_id")["score"].transform("nunique") == 1
    is_complete = observations.groupby("score")["asset_id"].transform("nunique") == 1
    return (pure & is_complete).groupby(observations["score"]).all().mean()
