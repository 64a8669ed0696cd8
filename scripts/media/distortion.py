"""Image distortions that simulate camera shake, varying lighting and photocopying."""

import math

import numpy as np
from drawing import Point, Size
from PIL import Image, ImageFilter

# Greater than 1, so that camera shake never exposes the border of the source image.
CAMERA_ZOOM = 1.06


def _compute_camera_matrix(size: Size, time: float) -> np.ndarray:
    """Return the 3x3 affine matrix that maps frame coordinates to source image coordinates at `time`."""
    angle = 0.014 * math.sin(time * 0.53)
    offset = 13 * math.sin(time * 0.37) + 4 * math.sin(time * 1.3), 6 * math.sin(time * 0.61 + 1)
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    linear_map = rotation / CAMERA_ZOOM
    center = np.array(size) / 2
    translation = center + offset - linear_map @ center
    return np.vstack([np.column_stack([linear_map, translation]), (0, 0, 1)])


def project_to_frame(point: Point, size: Size, time: float) -> Point:
    """Return where `point` of the source image appears in the output of `simulate_camera` at `time`."""
    x, y, _ = np.linalg.solve(_compute_camera_matrix(size, time), (*point, 1))
    return float(x), float(y)


def simulate_lighting(image: Image.Image, time: float) -> Image.Image:
    """Apply shadows, color temperature and brightness that vary with `time`."""
    y, x = np.mgrid[0:1:18j, 0:1:32j]
    shadow_grid = 0.82 + 0.2 * np.sin(9 * x + 3 * y + time * 0.5) * np.sin(6 * y - 2 * x - time * 0.31)
    shadow_map = np.asarray(
        Image.fromarray(shadow_grid.astype("f")).resize(image.size, Image.Resampling.BICUBIC)
    )
    color_shift = 0.12 * math.sin(time * 0.23)
    brightness = 1 + 0.12 * math.sin(time * 0.41)
    channel_gains = np.array([1 + color_shift, 1, 1 - color_shift], "f") * brightness
    pixels = np.asarray(image) * (shadow_map[..., None] * channel_gains)
    return Image.fromarray(pixels.clip(0, 255).astype("B"))


def simulate_camera(image: Image.Image, time: float) -> Image.Image:
    """Apply the camera shake and lighting at `time`."""
    coefficients = tuple(_compute_camera_matrix(image.size, time)[:2].flat)
    transformed = image.transform(image.size, Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR)
    return simulate_lighting(transformed, time)


def simulate_photocopy(image: Image.Image, seed: int) -> Image.Image:
    """Return a skewed, warped and speckled 1-bit copy of `image`.

    The warp bends every straight line, and copies with different values of `seed` do not align.
    """
    rng = np.random.default_rng(seed)
    grayscale = np.asarray(image.convert("L").filter(ImageFilter.GaussianBlur(0.7)))
    height, width = grayscale.shape
    y, x = np.mgrid[:height, :width].astype("f")

    def generate_smooth_noise(amplitude: float) -> np.ndarray:
        control_points = Image.fromarray(rng.uniform(-amplitude, amplitude, (5, 7)).astype("f"))
        return np.asarray(control_points.resize((width, height), Image.Resampling.BICUBIC))

    skew = 0.012 * (-1) ** seed
    source_y = y + skew * (x - width / 2) + generate_smooth_noise(height / 110)
    source_x = x - skew * (y - height / 2) + generate_smooth_noise(height / 110)
    row_indices = source_y.clip(0, height - 1).astype(int)
    column_indices = source_x.clip(0, width - 1).astype(int)
    intensity = grayscale[row_indices, column_indices] + rng.normal(0, 9, grayscale.shape)
    threshold = 160 + generate_smooth_noise(22)
    is_speckle = rng.random(grayscale.shape) <= 0.0006
    return Image.fromarray((intensity > threshold) & ~is_speckle)
