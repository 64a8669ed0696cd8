"""Generate a dimensioned sketch of a four-bar linkage and a reference SVG animation of it."""

import math
from pathlib import Path

from drawing import FOREGROUND_COLOR, Canvas, Point, convert_polar_to_point
from file_output import save_image, save_json, save_text

CRANK_PIVOT = (140, 340)
# Offset of the rocker pivot Q from the crank pivot O: rightward and upward.
PIVOT_OFFSET_X, PIVOT_OFFSET_Y = 230, 40
CRANK_LENGTH, COUPLER_LENGTH, ROCKER_LENGTH, OVERHANG_LENGTH = 65, 220, 160, 90
START_ANGLE_DEGREES, MOTOR_RPM, GEAR_RATIO = 120, 900, 48
PERIOD_SECONDS = 60 * GEAR_RATIO / MOTOR_RPM
SAMPLE_TIMES = [0, 0.5, 1.1, 1.7, 2.3, 2.9, 4.1, 8.7]
LINK_COLORS = {"OA": "#d62828", "AP": "#1d4ed8", "QB": "#15803d"}


def compute_joint_positions(time: float) -> dict[str, Point]:
    joint_a = convert_polar_to_point(
        CRANK_PIVOT, CRANK_LENGTH, START_ANGLE_DEGREES - 360 * time / PERIOD_SECONDS
    )
    joint_q = (CRANK_PIVOT[0] + PIVOT_OFFSET_X, CRANK_PIVOT[1] - PIVOT_OFFSET_Y)
    distance_aq = math.dist(joint_a, joint_q)
    # Law of cosines in the triangle QAB.
    angle_qab = math.acos(
        (COUPLER_LENGTH**2 + distance_aq**2 - ROCKER_LENGTH**2) / (2 * COUPLER_LENGTH * distance_aq)
    )
    direction_aq = math.atan2(joint_a[1] - joint_q[1], joint_q[0] - joint_a[0])
    coupler_degrees = math.degrees(direction_aq + angle_qab)
    return {
        "O": CRANK_PIVOT,
        "Q": joint_q,
        "A": joint_a,
        "B": convert_polar_to_point(joint_a, COUPLER_LENGTH, coupler_degrees),
        "P": convert_polar_to_point(joint_a, COUPLER_LENGTH + OVERHANG_LENGTH, coupler_degrees),
    }


def draw_dimensions(canvas: Canvas, joints: dict[str, Point]) -> None:
    """Annotate the link lengths, the pivot offsets, the start angle and the direction of rotation."""
    for (start_joint, end_joint), length, label_angle in (
        ("OA", CRANK_LENGTH, 200),
        ("AB", COUPLER_LENGTH, 120),
        ("BP", OVERHANG_LENGTH, 120),
        ("QB", ROCKER_LENGTH, 10),
    ):
        (x1, y1), (x2, y2) = joints[start_joint], joints[end_joint]
        midpoint = (x1 + x2) / 2, (y1 + y2) / 2
        canvas.draw_centered_text(convert_polar_to_point(midpoint, 30, label_angle), str(length), 20)

    crank_pivot = joints["O"]
    crank_x, crank_y = crank_pivot
    rocker_x, rocker_y = joints["Q"]
    canvas.draw_dashed_line([crank_pivot, (rocker_x + 110, crank_y)], "#777777")
    canvas.draw_dashed_line([(rocker_x, rocker_y), (rocker_x + 110, rocker_y)], "#777777")
    canvas.draw_line([(rocker_x + 100, rocker_y), (rocker_x + 100, crank_y)])
    canvas.draw_text((rocker_x + 110, (rocker_y + crank_y) / 2), str(PIVOT_OFFSET_Y), 20)
    canvas.draw_line(
        [
            (crank_x, crank_y + 44),
            (crank_x, crank_y + 90),
            (rocker_x, crank_y + 90),
            (rocker_x, rocker_y + 44),
        ]
    )
    canvas.draw_centered_text(((crank_x + rocker_x) / 2, crank_y + 74), str(PIVOT_OFFSET_X), 20)

    canvas.draw_line(
        [convert_polar_to_point(crank_pivot, 40, angle) for angle in range(0, START_ANGLE_DEGREES + 1, 5)]
    )
    canvas.draw_centered_text(convert_polar_to_point(crank_pivot, 64, 45), f"{START_ANGLE_DEGREES}°", 19)
    arrow_arc = [convert_polar_to_point(crank_pivot, 160, angle) for angle in range(190, 149, -4)]
    canvas.draw_line(arrow_arc, line_width=2.5)
    arrowhead = [
        convert_polar_to_point(crank_pivot, radius, angle)
        for radius, angle in ((160, 142), (151, 151), (169, 151))
    ]
    canvas.draw_polygon(arrowhead, FOREGROUND_COLOR)


def draw_sketch() -> Canvas:
    canvas = Canvas(1000, 800)
    joints = {name: (x * 1.7 - 20, y * 1.7 - 20) for name, (x, y) in compute_joint_positions(0).items()}
    title = "Dough kneader linkage, at the start of its cycle. Lengths are in millimetres."
    canvas.draw_text((30, 34), title, 20, font_name="bold")
    for (start_joint, end_joint), color in LINK_COLORS.items():
        canvas.draw_line([joints[start_joint], joints[end_joint]], color, 8)
    for name, point in joints.items():
        if name in "OQ":
            support_points = [
                point,
                convert_polar_to_point(point, 34, 240),
                convert_polar_to_point(point, 34, 300),
            ]
            canvas.draw_polygon(support_points, "#cccccc", FOREGROUND_COLOR)
        canvas.draw_circle(point, 9, "white", FOREGROUND_COLOR, 2)
        label_angle = {"O": 190, "Q": 170}.get(name, 115)
        canvas.draw_centered_text(convert_polar_to_point(point, 28, label_angle), name, 22, font_name="bold")
    draw_dimensions(canvas, joints)
    motor_note = f"Motor {MOTOR_RPM} rpm. Crank OA is driven through a {GEAR_RATIO}:1 reduction gearbox."
    canvas.draw_text((30, 716), motor_note, 19)
    canvas.draw_text((30, 752), "O and Q are fixed. A, B and P lie on one straight bar.", 19)
    return canvas


def build_animation_svg() -> str:
    poses = [compute_joint_positions(PERIOD_SECONDS * step / 48) for step in range(49)]

    def build_animate_tags(joint: str, x_attribute: str, y_attribute: str) -> str:
        timing = f'dur="{PERIOD_SECONDS}s" repeatCount="indefinite"'
        tags = []
        for axis, attribute in enumerate((x_attribute, y_attribute)):
            values = ";".join(f"{pose[joint][axis]:.1f}" for pose in poses)
            tags.append(f'<animate attributeName="{attribute}" {timing} values="{values}"/>')
        return "".join(tags)

    trace_points = " ".join("{:.1f},{:.1f}".format(*pose["P"]) for pose in poses)
    elements = [f'<polyline id="trace" points="{trace_points}" fill="none" stroke="#999"/>']
    for (start_joint, end_joint), color in LINK_COLORS.items():
        animate_tags = build_animate_tags(start_joint, "x1", "y1") + build_animate_tags(end_joint, "x2", "y2")
        elements.append(f'<line stroke="{color}" stroke-width="8">{animate_tags}</line>')
    for joint in "OQABP":
        elements.append(f'<circle id="{joint}" r="6">{build_animate_tags(joint, "cx", "cy")}</circle>')
    return "\n".join(
        ['<svg xmlns="http://www.w3.org/2000/svg" width="600" height="450">', *elements, "</svg>"]
    )


def generate_task_files(task_directory: Path) -> None:
    save_image(task_directory / "workspace/sketch.png", draw_sketch().render_image().quantize(64))
    save_text(task_directory / "solutions/linkage.svg", build_animation_svg())
    poses = [compute_joint_positions(time) for time in SAMPLE_TIMES]
    trace_points = []
    for step in range(400):
        x, y = compute_joint_positions(PERIOD_SECONDS * step / 400)["P"]
        trace_points.append([round(x, 1), round(y, 1)])
    save_json(task_directory / "verifiers/truth.json", {"poses": poses, "path": trace_points})
