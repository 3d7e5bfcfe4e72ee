"""Bundle adjustment with the recorded poses as priors, so that no control points are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from rail_gis.array_types import Array
from rail_gis.geo.photogrammetry.camera import Camera, Lens
from rail_gis.geo.photogrammetry.triangulation import (
    build_ray_equations,
    estimate_unit_sigma,
    solve_ray_equations,
)

_MIN_TIE_POINTS = 6
# The unknowns that the photos of one lens share: log focal length, centre (in focal lengths), k1, k2, three
# mounting angles and the compass bias.
_SHARED_COUNT = 9
_PER_PHOTO_FRACTION = 0.6  # of the attitude's standard deviation; the rest is common to all photos
# Per round: the maximum steps, the outlier threshold in standard deviations, and a factor on the focal
# length's prior sigma. Over level ground it is barely determined, and would diverge in the first steps.
_ROUNDS = ((4, 35, 0.02), (4, 5, 0.3), (16, 4, 1.0))
_TIE_SCALE, _PRIOR_SCALE = 4, 4  # Cauchy scales, in standard deviations
_DAMPING = 1e-6
_MIN_PARALLAX_RAD = np.radians(1.0)
_SAMPLE_COUNT = 48
_FOCAL, _CENTRE, _YAW_BIAS = 0, slice(1, 3), 8  # columns of the shared unknowns
_TESTED_COLUMNS = [0, 1, 2, 5, 6, 7]  # the focal length, the centre and the mounting
_MIN_UNCERTAIN_FREEDOM = 0.2  # replaces a smaller freedom of `_ROUNDS` for a lens that is only a guess
# The lean that all poles share, as a slope. Its prior is wider where nothing else shows the vertical.
_LEAN_SIGMA, _UNCHECKED_LEAN_SIGMA = np.radians(0.25), np.radians(0.8)
_LEAN_SCALE, _YAW_BIAS_SCALE = 1, 2  # Cauchy scales: both have heavy-tailed errors
# The limits beyond which the tie points contradict a lens's priors.
_MAX_SHARED_DEVIATIONS = 4.0
_MAX_LEAN = np.radians(2.5)
_MIN_INLIER_FRACTION = 0.5


@dataclass(frozen=True)
class TiePoints:
    """Observations of common points, as column arrays with one row per point and photo.

    Attributes:
        photo: The photo index.
        point: The point index.
        pixels: (N, 2) observed x and y.
        sigma_px: Their standard deviation.
        above_m: 0, or for a pole's top its approximate height above the point, which is the foot.
    """

    photo: Array
    point: Array
    pixels: Array
    sigma_px: Array
    above_m: Array

    def __add__(self, other: TiePoints) -> TiePoints:
        other = replace(other, point=other.point + self.point.max(initial=-1) + 1)
        return TiePoints(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def __getitem__(self, rows: Array) -> TiePoints:
        point = np.unique(self.point[rows], return_inverse=True)[1]
        return TiePoints(self.photo[rows], point, self.pixels[rows], self.sigma_px[rows], self.above_m[rows])


@dataclass(frozen=True)
class AdjustmentResult:
    """The result of `adjust_bundle`.

    Attributes:
        cameras: The adjusted cameras, with their posterior standard deviations.
        points: (N, 3) inlier points.
        shift_sigma_m: Per camera, the median horizontal standard deviation of its points; NaN with too few.
        is_contradicted: Per camera, whether the tie points refute the priors of the cameras with its lens.
    """

    cameras: list[Camera]
    points: Array
    shift_sigma_m: Array
    is_contradicted: Array


def adjust_bundle(recorded: Sequence[Camera], tie_points: TiePoints) -> AdjustmentResult:
    """Refine poses and lenses. A camera without tie points is corrected only by its lens's shared bias.

    Args:
        recorded: The prior cameras. Those with equal lenses share intrinsics and a mounting error.
        tie_points: The observations, whose `photo` indexes `recorded`.
    """
    problem = _Problem(recorded, tie_points)
    sigmas, lens_indices = problem.shared_sigmas.copy(), problem.lens_indices
    is_uncertain = np.array([lens.is_uncertain for lens in problem.lenses])
    for steps, max_error, focal_freedom in _ROUNDS:
        if len(problem.points):
            freedom = np.maximum(focal_freedom, _MIN_UNCERTAIN_FREEDOM * is_uncertain)
            problem.shared_sigmas[:, _FOCAL] = freedom * sigmas[:, _FOCAL]
            problem.minimize_cost(steps)
            problem.drop_outliers(max_error)
    is_contradicted = problem.find_contradicted_lenses()[lens_indices]
    if not len(problem.points):
        return AdjustmentResult(
            list(recorded), np.zeros((0, 3)), np.full(len(recorded), np.nan), is_contradicted
        )
    return problem.build_result(is_contradicted)


class _Problem:
    """Levenberg-Marquardt with Cauchy weights.

    The unknowns are six per camera, `_SHARED_COUNT` per lens and the poles' common lean, then four per point:
    coordinates and, for a pole, its height.
    """

    def __init__(self, recorded: Sequence[Camera], tie_points: TiePoints) -> None:
        self.recorded = recorded
        self.lenses = list(dict.fromkeys(camera.lens for camera in recorded))
        self.lens_indices = np.array([self.lenses.index(camera.lens) for camera in recorded])
        self.shared = np.zeros((len(self.lenses), _SHARED_COUNT))
        self.origin = recorded[0].position
        self.prior_positions = np.array([camera.position for camera in recorded]) - self.origin
        self.prior_rotations = np.array([camera.rotation for camera in recorded])
        self.positions, self.rotations = self.prior_positions.copy(), self.prior_rotations.copy()
        self.pose_sigmas = np.array(
            [
                [
                    *_PER_PHOTO_FRACTION * np.array([c.tilt_sigma_rad] * 2 + [c.yaw_sigma_rad]),
                    *[c.position_sigma_m] * 3,
                ]
                for c in recorded
            ]
        )
        self.shared_sigmas = np.array(
            [self._compute_shared_sigmas(index) for index in range(len(self.lenses))]
        )
        self.lean = np.zeros(2)
        self.has_uncertain_priors = any(camera.is_uncertain for camera in recorded)
        self.lean_sigma = _UNCHECKED_LEAN_SIGMA if self.has_uncertain_priors else _LEAN_SIGMA
        self.tie_points, self.points, self.initial_tie_counts = self._triangulate_points(tie_points)

    def _compute_shared_sigmas(self, index: int) -> list[float]:
        focal = self.lenses[index].focal_relative_sigma
        tilt, _, yaw = (
            np.median(self.pose_sigmas[self.lens_indices == index, :3], axis=0) / _PER_PHOTO_FRACTION
        )
        distortion_sigma = 0.02 if any(self.lenses[index].distortion) else 0.12
        centre = self.lenses[index].centre_sigma
        return [focal, centre, centre, distortion_sigma, distortion_sigma / 2, tilt, tilt, tilt, yaw]

    def _triangulate_points(self, tie_points: TiePoints) -> tuple[TiePoints, Array, Array]:
        """Return the usable observations, their points, and per lens the count with enough parallax."""
        rays = np.empty((len(tie_points.photo), 3))
        for photo in np.unique(tie_points.photo):
            rays[tie_points.photo == photo] = self.recorded[photo].pixel_to_ray(
                tie_points.pixels[tie_points.photo == photo]
            )
        origins = self.positions[tie_points.photo] - tie_points.above_m[:, None] * (0, 0, 1)
        normal, target = (
            _sum_by_group(tie_points.point, term)
            for term in build_ray_equations(origins, rays, np.ones(len(rays)))
        )
        points = solve_ray_equations(normal + 1e-9 * np.eye(3), target)
        is_behind = (
            np.bincount(tie_points.point, ((points[tie_points.point] - origins) * rays).sum(axis=1) < 2) > 0
        )
        has_parallax = np.linalg.eigvalsh(normal)[:, 0] > _MIN_PARALLAX_RAD**2 / 2
        usable, heights_m = has_parallax & ~is_behind, np.zeros(len(points))
        np.maximum.at(heights_m, tie_points.point, tie_points.above_m)
        tie_counts = self._count_ties_per_lens(tie_points[has_parallax[tie_points.point]])
        return tie_points[usable[tie_points.point]], np.column_stack([points, heights_m])[usable], tie_counts

    def _count_ties_per_lens(self, tie_points: TiePoints) -> Array:
        return np.bincount(self.lens_indices[tie_points.photo], minlength=len(self.lenses))

    def _get_heights_m(self) -> Array:
        """Return the (N, 1) height of each observation above its point: 0, or the pole's height."""
        return np.asarray(self.points[self.tie_points.point, 3:] * (self.tie_points.above_m[:, None] > 0))

    def _build_lens(self, index: int) -> Lens:
        lens, (log_scale, right, down, k1, k2) = self.lenses[index], self.shared[index, :5]
        return replace(
            lens,
            focal_px=tuple(np.exp(log_scale) * np.array(lens.focal_px)),
            centre_px=tuple(np.array([right, down]) * lens.focal_px + lens.centre_px),
            distortion=tuple(np.array([k1, k2, 0, 0, 0]) + lens.distortion),
        )

    def _project_points(self) -> tuple[Array, Array, Array]:
        """Return each observation's offset from its camera, in world and camera axes, and its residual."""
        tie_points = self.tie_points
        world_points = self.points[tie_points.point, :3] + self._get_heights_m() * np.append(self.lean, 1)
        offsets = world_points - self.positions[tie_points.photo]
        camera_points = np.einsum("nji,nj->ni", self.rotations[tie_points.photo], offsets)
        camera_points[:, 2] = np.maximum(camera_points[:, 2], 0.5)
        pixels = np.empty((len(camera_points), 2))
        for index in range(len(self.lenses)):
            rows = self.lens_indices[tie_points.photo] == index
            pixels[rows] = self._build_lens(index).to_pixels(
                camera_points[rows, :2] / camera_points[rows, 2:]
            )
        return (
            offsets,
            camera_points,
            np.nan_to_num((pixels - tie_points.pixels) / tie_points.sigma_px[:, None], nan=1e6),
        )

    def _compute_jacobians(self) -> tuple[Array, Array, Array]:
        """Return the normalized residuals, and their Jacobians with respect to the cameras and the points."""
        tie_points, (offsets, camera_points, errors) = self.tie_points, self._project_points()
        rotations, plane, depth = (
            self.rotations[tie_points.photo],
            camera_points[:, :2] / camera_points[:, 2:],
            camera_points[:, 2:],
        )
        squared = (plane**2).sum(axis=1, keepdims=True)
        focal, (radial, radial_derivative) = np.empty((len(plane), 2)), np.empty((2, len(plane), 1))
        tangential, prior_focal = np.empty((2, len(plane), 2))
        for index in range(len(self.lenses)):
            lens, rows = self._build_lens(index), self.lens_indices[tie_points.photo] == index
            focal[rows], radial[rows] = lens.focal_px, lens.compute_radial_factor(squared[rows])
            radial_derivative[rows] = (lens.compute_radial_factor(squared[rows] + 1e-6) - radial[rows]) / 1e-6
            tangential[rows], prior_focal[rows] = lens.distortion[3:1:-1], self.lenses[index].focal_px
        gain = (focal / tie_points.sigma_px[:, None])[:, :, None]
        distortion_scale = radial + 2 * (plane * tangential).sum(axis=1, keepdims=True)
        distortion_jacobian = (
            distortion_scale[:, :, None] * np.eye(2)
            + 2 * plane[:, :, None] * (radial_derivative * plane + tangential)[:, None, :]
            + 2 * tangential[:, :, None] * plane[:, None, :]
        )
        projection_jacobian = np.concatenate(
            [np.broadcast_to(np.eye(2), distortion_jacobian.shape), -plane[:, :, None]], axis=2
        )
        by_point = (
            gain
            * distortion_jacobian
            @ projection_jacobian
            @ rotations.transpose(0, 2, 1)
            / depth[:, :, None]
        )
        by_lens = [
            plane * distortion_scale + squared * tangential,
            *(axis * prior_focal / focal for axis in np.eye(2)),
        ]
        by_lens += [plane * squared, plane * squared**2]
        by_lean = by_point[:, :, :2] * self._get_heights_m()[:, :, None]
        by_height = by_point @ np.append(self.lean, 1) * (tie_points.above_m[:, None] > 0)
        by_camera = np.concatenate(
            [np.cross(by_point, offsets[:, None]), -by_point, gain * np.stack(by_lens, 2), by_lean], 2
        )
        return errors, by_camera, np.dstack([by_point, by_height])

    def compute_errors(self) -> Array:
        return np.asarray(np.linalg.norm(self._project_points()[2], axis=1))

    def drop_outliers(self, max_error: float) -> None:
        is_inlier = np.bincount(self.tie_points.point, self.compute_errors() > max_error) == 0
        self.tie_points, self.points = (
            self.tie_points[is_inlier[self.tie_points.point]],
            self.points[is_inlier],
        )

    def _compute_pose_residuals(self) -> tuple[Array, Array]:
        """Return each pose's normalized residual from its prior, and the Jacobian of the rotation bias."""
        count = len(self.recorded)
        rotation_vectors = Rotation.from_matrix(
            self.rotations @ self.prior_rotations.transpose(0, 2, 1)
        ).as_rotvec()
        bias = np.concatenate([self.prior_rotations, np.tile([[0], [0], [1.0]], (count, 1, 1))], axis=2)
        rotation_vectors -= np.einsum("nij,nj->ni", bias, self.shared[self.lens_indices, 5:])
        return np.hstack([rotation_vectors, self.positions - self.prior_positions]) / self.pose_sigmas, bias

    def _linearize_priors(self) -> tuple[Array, Any]:
        count, (errors, bias) = len(self.recorded), self._compute_pose_residuals()
        weights = 1 / np.sqrt(1 + (errors / _PRIOR_SCALE) ** 2)  # limits the influence of an outlier tag
        jacobian = np.zeros((count, 6, 12))
        jacobian[:, :, :6], jacobian[:, :3, 6:10] = np.eye(6), -bias
        pose_terms = self._build_sparse_jacobian(
            jacobian * (weights / self.pose_sigmas)[:, :, None], np.arange(count), np.arange(5, 9)
        )
        common_errors, sigmas, scales = self._compute_common_priors()
        common_weights = 1 / np.sqrt(1 + (common_errors / scales) ** 2)
        common = sparse.diags(common_weights / sigmas, 6 * count, (len(sigmas), pose_terms.shape[1]))
        return np.append(errors * weights, common_errors * common_weights), sparse.vstack(
            [pose_terms, common]
        ).tocsr()

    def _compute_common_priors(self) -> tuple[Array, Array, Array]:
        """Return the shared unknowns and the lean in deviations, those deviations, and the Cauchy scales."""
        sigmas = np.append(self.shared_sigmas, [self.lean_sigma] * 2)
        scales = np.full(self.shared.shape, 1e4)  # in effect Gaussian
        scales[:, _YAW_BIAS] = _YAW_BIAS_SCALE
        return np.append(self.shared, self.lean) / sigmas, sigmas, np.append(scales, [_LEAN_SCALE] * 2)

    def _build_sparse_jacobian(self, jacobian: Array, photo: Array, shared_columns: Array) -> Any:
        """Scatter Jacobian blocks for a pose, `shared_columns` of its lens and the lean over all unknowns."""
        first_shared = 6 * len(self.recorded) + _SHARED_COUNT * self.lens_indices[photo, None]
        first_lean = np.full((len(photo), 1), 6 * len(self.recorded) + self.shared.size)
        columns = [
            6 * photo[:, None] + np.arange(6),
            first_shared + shared_columns,
            first_lean + np.arange(2),
        ]
        return _stack_sparse_blocks(
            jacobian, np.hstack(columns), 6 * len(self.recorded) + self.shared.size + 2
        )

    def _compute_cost(self) -> float:
        terms: list[tuple[Array, Array | int]] = [
            (np.minimum(self.compute_errors(), 1e3), _TIE_SCALE),
            (self._compute_pose_residuals()[0], _PRIOR_SCALE),
            self._compute_common_priors()[::2],
        ]
        return float(sum((scale**2 * np.log1p((errors / scale) ** 2)).sum() for errors, scale in terms))

    def _build_system(self) -> _LinearSystem:
        tie_points = self.tie_points
        errors, by_camera, by_point = self._compute_jacobians()
        weights = 1 / np.sqrt(1 + (errors**2).sum(axis=1) / _TIE_SCALE**2)
        cameras = self._build_sparse_jacobian(
            by_camera * weights[:, None, None], tie_points.photo, np.arange(5)
        )
        return _LinearSystem(
            (errors * weights[:, None]).ravel(),
            cameras,
            by_point * weights[:, None, None],
            tie_points.point,
            *self._linearize_priors(),
        )

    def apply_step(self, change: Array, point_steps: Array) -> None:
        """Add `change` to the camera, lens and lean unknowns, and (N, 4) `point_steps` to the points."""
        pose_terms, shared, lean = np.split(change, [6 * len(self.recorded), -2])
        self.points = self.points + point_steps
        self.rotations = Rotation.from_rotvec(pose_terms.reshape(-1, 6)[:, :3]).as_matrix() @ self.rotations
        self.positions = self.positions + pose_terms.reshape(-1, 6)[:, 3:]
        self.shared, self.lean = self.shared + shared.reshape(-1, _SHARED_COUNT), self.lean + lean

    def _refit_points(self) -> None:
        """Take two Gauss-Newton steps for the points alone."""
        for _ in range(2):
            errors, _, by_point = self._compute_jacobians()
            weighted = (
                by_point.transpose(0, 2, 1) / (1 + (errors**2).sum(axis=1) / _TIE_SCALE**2)[:, None, None]
            )
            normals = _sum_by_group(self.tie_points.point, weighted @ by_point) + 1e-6 * np.eye(4)
            gradients = _sum_by_group(self.tie_points.point, (weighted @ errors[:, :, None])[..., 0])
            self.points = self.points - solve_ray_equations(normals, gradients)

    def find_contradicted_lenses(self) -> Array:
        """Return for each lens whether its tie points fit only far from the priors, or not at all."""
        deviations = np.abs(self.shared / self.shared_sigmas)[:, _TESTED_COLUMNS].max(axis=1)
        inlier_counts = self._count_ties_per_lens(self.tie_points)
        return np.asarray(
            (deviations > _MAX_SHARED_DEVIATIONS)
            | (inlier_counts < _MIN_INLIER_FRACTION * (self.initial_tie_counts - _MIN_TIE_POINTS))
            | (np.linalg.norm(self.lean) > _MAX_LEAN) & (inlier_counts > 0)
        )

    def minimize_cost(self, max_steps: int) -> None:
        """Take at most `max_steps` Levenberg-Marquardt steps."""
        cost, damping = self._compute_cost(), _DAMPING
        for _ in range(max_steps):
            before = self.points, self.rotations, self.positions, self.shared, self.lean
            self.apply_step(*self._build_system().solve_step(damping))
            gain = cost - self._compute_cost()
            if gain < 0 and self.has_uncertain_priors:
                # A long step in focal length or tilt moves the points along curves, not straight lines.
                self._refit_points()
                gain = cost - self._compute_cost()
            if gain < 0:
                self.points, self.rotations, self.positions, self.shared, self.lean = before
                damping *= 30
            elif gain < 0.5 and damping < _DAMPING / 100:
                return
            else:
                cost, damping = cost - gain, damping / 30

    def build_result(self, is_contradicted: Array) -> AdjustmentResult:
        changes, point_steps = self._build_system().sample_errors()
        rotation_vectors = changes[:, : 6 * len(self.recorded)].reshape(_SAMPLE_COUNT, -1, 6)[:, :, :3]
        attitude_sigmas = np.sqrt((rotation_vectors**2).mean(axis=0))
        sigmas = np.sqrt((changes[:, 6 * len(self.recorded) : -2] ** 2).mean(axis=0)).reshape(
            -1, _SHARED_COUNT
        )
        lenses = [
            replace(
                self._build_lens(index), focal_relative_sigma=sigma[_FOCAL], centre_sigma=sigma[_CENTRE].max()
            )
            for index, sigma in enumerate(sigmas)
        ]
        cameras = [
            Camera(
                lenses[lens],
                position + self.origin,
                rotation,
                sigma[:2].max(),
                sigma[2],
                old.position_sigma_m,
            )
            for lens, position, rotation, sigma, old in zip(
                self.lens_indices, self.positions, self.rotations, attitude_sigmas, self.recorded, strict=True
            )
        ]
        shifts_m = np.sqrt((point_steps[:, :, :2] ** 2).sum(axis=2).mean(axis=0))[self.tie_points.point]
        shifts_by_photo_m = [shifts_m[self.tie_points.photo == photo] for photo in range(len(cameras))]
        sigmas_m = [
            np.median(shifts) if len(shifts) >= _MIN_TIE_POINTS else np.nan for shifts in shifts_by_photo_m
        ]
        # The solved lean may be a bias of the detected feet or tops, which shifts the points as much.
        lean_sigma_m = np.linalg.norm(self.lean) * self.tie_points.above_m.max()
        return AdjustmentResult(
            cameras, self.points[:, :3] + self.origin, np.hypot(sigmas_m, lean_sigma_m), is_contradicted
        )


@dataclass(frozen=True)
class _LinearSystem:
    """One linearization. The Schur complement eliminates the points, leaving a sparse camera system."""

    errors: Array
    cameras: Any
    by_point: Array
    point: Array
    prior_errors: Array
    priors: Any

    def _build_solver(self, damping: float) -> Callable[[Array, Array], tuple[Array, Array]]:
        normals = _sum_by_group(self.point, self.by_point.transpose(0, 2, 1) @ self.by_point)
        normals += (max(damping, 1e-11) * normals.trace(axis1=1, axis2=2) + 1e-9)[:, None, None] * np.eye(4)
        width = 4 * len(normals)
        points = _stack_sparse_blocks(self.by_point, 4 * self.point[:, None] + np.arange(4), width)
        inverse = _stack_sparse_blocks(np.linalg.inv(normals), np.arange(width).reshape(-1, 4), width)
        coupling = (self.cameras.T @ points).tocsr()
        reduced = coupling @ inverse
        pose_terms = self.cameras.T @ self.cameras + self.priors.T @ self.priors
        factors = splu(
            (pose_terms + damping * sparse.diags(pose_terms.diagonal()) - reduced @ coupling.T).tocsc(),
            "MMD_AT_PLUS_A",
            0,
        )

        def solve_residuals(errors: Array, prior_errors: Array) -> tuple[Array, Array]:
            point_gradient = points.T @ errors
            change = -factors.solve(
                self.cameras.T @ errors - reduced @ point_gradient + self.priors.T @ prior_errors
            )
            return change, -(inverse @ (point_gradient + coupling.T @ change)).reshape(-1, 4)

        return solve_residuals

    def solve_step(self, damping: float) -> tuple[Array, Array]:
        """Return the change of the cameras' unknowns, and of the points."""
        return self._build_solver(damping)(self.errors, self.prior_errors)

    def sample_errors(self) -> tuple[Array, Array]:
        """Return Monte Carlo samples of the camera and point errors, for noise as large as the residuals."""
        solve_residuals, noise = self._build_solver(0), np.random.default_rng(0).standard_normal
        unit_sigma = estimate_unit_sigma(
            float(self.errors @ self.errors), len(self.errors) - 3 * (self.point.max() + 1)
        )
        samples = [
            solve_residuals(unit_sigma * noise(len(self.errors)), noise(len(self.prior_errors)))
            for _ in range(_SAMPLE_COUNT)
        ]
        return np.array([change for change, _ in samples]), np.array(
            [point_steps for _, point_steps in samples]
        )


def _sum_by_group(group: Array, values: Array) -> Array:
    sums = np.zeros((group.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(sums, group, values)
    return sums


def _stack_sparse_blocks(blocks: Array, columns: Array, width: int) -> Any:
    """Stack (N, rows, K) blocks into a sparse matrix, with each block's K columns given."""
    count, rows, size = blocks.shape
    starts = np.arange(0, blocks.size + 1, size)
    return sparse.csr_matrix(
        (blocks.ravel(), np.repeat(columns, rows, axis=0).ravel(), starts), (count * rows, width)
    )
