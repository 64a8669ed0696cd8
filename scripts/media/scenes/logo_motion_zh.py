"""Generate a simulated handheld recording of a splash screen whose looping animations have unrelated periods."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from distortion import simulate_lighting
from drawing import Canvas, Point, convert_polar_to_point
from file_output import save_image, save_text, save_video
from PIL import Image
from timeline import interpolate_value

# Side lengths, in pixels, of the square splash screen and the square video frame.
SCREEN_SIZE, FRAME_SIZE = 400, 560
SVG_STEPS_PER_PERIOD = 40
SAMPLE_TIMES = [0.4, 2.3, 4.9, 7.6, 10.2, 13.1, 19.7, 28.4, 41.3, 57.9]
BACKGROUND_COLOR = "#14213d"
HILL_COLOR = "#2a9d8f"
SUN_COLOR = "#fb8500"
ROTOR_COLOR = "#ffffff"
DOT_COLOR = "#e0218a"
BAR_COLOR = "#ffe94a"
SEA_COLOR = "#4361ee"


@dataclass(frozen=True)
class Animation:
    """A periodic SVG transform.

    `compute_arguments` maps the elapsed fraction of the period to the arguments of `transform_type`.
    """

    transform_type: str
    period_seconds: float
    compute_arguments: Callable[[float], tuple[float, ...]]

    def transform_point(self, point: Point, time: float) -> Point:
        arguments = self.compute_arguments(time / self.period_seconds % 1)
        if self.transform_type == "translate":
            return point[0] + arguments[0], point[1] + arguments[1]
        if self.transform_type == "scale":
            return point[0] * arguments[0], point[1] * arguments[1]
        rotated_point = complex(*point) * np.exp(1j * math.radians(arguments[0]))
        return rotated_point.real, rotated_point.imag

    def build_svg_element(self) -> str:
        keyframes = []
        for step in range(SVG_STEPS_PER_PERIOD + 1):
            arguments = self.compute_arguments(step / SVG_STEPS_PER_PERIOD)
            keyframes.append(" ".join(f"{round(argument, 2):g}" for argument in arguments))
        return (
            f'<animateTransform attributeName="transform" type="{self.transform_type}" '
            f'dur="{self.period_seconds}s" repeatCount="indefinite" values="{";".join(keyframes)}"/>'
        )


@dataclass(frozen=True)
class Shape:
    """An animated polygon. `animations` is ordered from the outermost transform to the innermost."""

    color: str
    origin: Point
    vertices: list[Point]
    animations: tuple[Animation, ...] = ()

    def draw_on_canvas(self, canvas: Canvas, time: float) -> None:
        points = self.vertices
        for animation in reversed(self.animations):
            points = [animation.transform_point(point, time) for point in points]
        origin_x, origin_y = self.origin
        canvas.draw_polygon([(x + origin_x, y + origin_y) for x, y in points], self.color)

    def build_svg_element(self) -> str:
        points = " ".join(f"{x:.0f},{y:.0f}" for x, y in self.vertices)
        element = f'<polygon fill="{self.color}" points="{points}"/>'
        for animation in reversed(self.animations):
            element = f"<g>{animation.build_svg_element()}{element}</g>"
        origin_x, origin_y = self.origin
        return f'<g transform="translate({origin_x} {origin_y})">{element}</g>'


def compute_sine(cycles: float) -> float:
    return math.sin(math.tau * cycles)


def build_linear_oscillation(
    period_seconds: float, amplitude_x: float, amplitude_y: float, phase: float
) -> Animation:
    def compute_offset(progress: float) -> Point:
        displacement = compute_sine(progress + phase)
        return amplitude_x * displacement, amplitude_y * displacement

    return Animation("translate", period_seconds, compute_offset)


def build_orbit(period_seconds: float, radius_x: float, radius_y: float, phase: float) -> Animation:
    def compute_offset(progress: float) -> Point:
        return radius_x * compute_sine(progress + phase + 0.25), radius_y * compute_sine(progress + phase)

    return Animation("translate", period_seconds, compute_offset)


def build_rotation(period_seconds: float, direction: int, start_degrees: float) -> Animation:
    """Return a constant-speed rotation: clockwise if `direction` is 1, counterclockwise if -1."""
    return Animation("rotate", period_seconds, lambda progress: (start_degrees + direction * 360 * progress,))


def build_angular_oscillation(period_seconds: float, amplitude_degrees: float, phase: float) -> Animation:
    return Animation(
        "rotate", period_seconds, lambda progress: (amplitude_degrees * compute_sine(progress + phase),)
    )


def build_circle_vertices(radius: float) -> list[Point]:
    return [convert_polar_to_point((0, 0), radius, angle) for angle in range(0, 360, 12)]


def build_rotor_vertices(blade_count: int, blade_length: float) -> list[Point]:
    vertices = []
    for blade_index in range(blade_count):
        blade_angle = 360 * blade_index / blade_count
        for radius, angle_offset in ((0, 0), (blade_length, -15), (blade_length * 0.8, 15)):
            vertices.append(convert_polar_to_point((0, 0), radius, blade_angle + angle_offset))
    return vertices


WAVE_VERTICES = [(x, 9 * compute_sine(x / 130)) for x in range(-140, 421, 10)]
# Elapsed fraction of the period -> width in pixels.
BAR_WIDTH_KEYFRAMES = {0: 30, 0.2: 140, 0.35: 140, 0.5: 90, 0.75: 320, 0.85: 320, 1: 30}
SHAPES = [
    Shape(
        SUN_COLOR,
        (125, 150),
        build_circle_vertices(38),
        (
            build_orbit(5.3, 70, -85, 0.1),
            Animation("scale", 1.9, lambda progress: (1 + 0.25 * compute_sine(progress),) * 2),
        ),
    ),
    Shape(
        DOT_COLOR,
        (200, 160),
        build_circle_vertices(13),
        (build_linear_oscillation(4.3, 150, 0, 0.3), build_linear_oscillation(2.9, 0, 105, 0.05)),
    ),
    Shape(
        HILL_COLOR, (0, 0), [(0, 340), (0, 270), (105, 170), (190, 265), (265, 225), (400, 300), (400, 340)]
    ),
    Shape(
        ROTOR_COLOR,
        (232, 118),
        build_rotor_vertices(3, 74),
        (build_rotation(4.7, -1, 20), build_angular_oscillation(1.7, 22, 0.2)),
    ),
    Shape(
        DOT_COLOR,
        (210, 170),
        build_circle_vertices(13),
        (build_orbit(5.9, 105, 85, 0.6), build_orbit(1.3, 30, -30, 0.15)),
    ),
    Shape(ROTOR_COLOR, (312, 150), build_rotor_vertices(4, 64), (build_rotation(3.7, 1, 5),)),
    Shape(
        ROTOR_COLOR,
        (300, 70),
        build_rotor_vertices(3, 48),
        (build_linear_oscillation(3.1, 34, 0, 0.4), build_rotation(2.3, -1, 70)),
    ),
    Shape(
        DOT_COLOR,
        (190, 200),
        build_circle_vertices(13),
        (build_linear_oscillation(3.4, 120, -45, 0.7), build_linear_oscillation(2.1, 25, 65, 0.45)),
    ),
    Shape(
        SEA_COLOR,
        (0, 312),
        [*WAVE_VERTICES, (420, 120), (-140, 120)],
        (
            Animation("translate", 2.6, lambda progress: (130 * progress, 0)),
            build_linear_oscillation(4.1, 0, 11, 0.3),
        ),
    ),
    Shape(
        BAR_COLOR,
        (40, 358),
        [(0, 0), (100, 0), (100, 20), (0, 20)],
        (
            Animation(
                "scale", 4.4, lambda progress: (interpolate_value(BAR_WIDTH_KEYFRAMES, progress) / 100, 1)
            ),
        ),
    ),
]


def render_screen(time: float) -> Image.Image:
    canvas = Canvas(SCREEN_SIZE, SCREEN_SIZE, BACKGROUND_COLOR)
    for shape in SHAPES:
        shape.draw_on_canvas(canvas, time)
    return canvas.render_image()


def compute_perspective_coefficients(time: float) -> tuple[float, ...]:
    """Return the homography from frame coordinates (x, y) to screen coordinates (u, v) at `time`.

    The screen is viewed obliquely, and its corners oscillate to simulate camera shake.
    """
    frame_corners = ((78, 52), (490, 84), (470, 478), (56, 506))
    screen_corners = ((0, 0), (SCREEN_SIZE, 0), (SCREEN_SIZE, SCREEN_SIZE), (0, SCREEN_SIZE))
    matrix_rows, right_hand_side = [], []
    for index, (x, y) in enumerate(frame_corners):
        u, v = screen_corners[index]
        x += 16 * math.sin(time * 0.83) + 4 * math.sin(time * 2.9) + 7 * math.sin(time * 0.6 + index * 1.6)
        y += 13 * math.sin(time * 1.13 + 1) + 7 * math.cos(time * 0.7 + index * 1.6)
        matrix_rows += [(x, y, 1, 0, 0, 0, -u * x, -u * y), (0, 0, 0, x, y, 1, -v * x, -v * y)]
        right_hand_side += [u, v]
    return tuple(np.linalg.solve(matrix_rows, right_hand_side))


def render_handheld_frame(time: float) -> Image.Image:
    image = render_screen(time).transform(
        (FRAME_SIZE, FRAME_SIZE),
        Image.Transform.PERSPECTIVE,
        compute_perspective_coefficients(time),
        Image.Resampling.BILINEAR,
        fillcolor="#8c8478",
    )
    return simulate_lighting(image, time)


def generate_task_files(task_directory: Path) -> None:
    save_video(task_directory / "workspace/splash.mp4", 14, render_handheld_frame, fps=20, crf=30)
    sprite_sheet = Image.new("RGB", (SCREEN_SIZE, SCREEN_SIZE * len(SAMPLE_TIMES)))
    for index, time in enumerate(SAMPLE_TIMES):
        sprite_sheet.paste(render_screen(time), (0, SCREEN_SIZE * index))
    save_image(task_directory / "verifiers/truth.png", sprite_sheet.quantize(64, dither=Image.Dither.NONE))
    svg_lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{SCREEN_SIZE}" height="{SCREEN_SIZE}">',
        f'<rect width="{SCREEN_SIZE}" height="{SCREEN_SIZE}" fill="{BACKGROUND_COLOR}"/>',
        *(shape.build_svg_element() for shape in SHAPES),
        "</svg>",
    ]
    save_text(task_directory / "solutions/splash.svg", "\n".join(svg_lines))
