"""Generate a video of a stop line with per-lane traffic signals, in which some vehicles run the red light."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from drawing import FOREGROUND_COLOR, Canvas
from file_output import save_canvas_video, save_csv, save_json, save_text
from timeline import interpolate_value

DURATION_SECONDS = 92
SIGNAL_CYCLE_SECONDS = 30
AMBER_SECONDS = 3
STOP_LINE_X = 600
SPEED_PIXELS_PER_SECOND = 210
VEHICLE_LENGTH = 150
VEHICLE_COLORS = ("#d8dadd", "#9c2f2a", "#22262b", "#c98f2b", "#5f8ca3")
LANE_CENTER_Y = {"左转": 170, "直行": 290, "右转": 410}
# Lane -> green phase within the signal cycle. The right-turn lane has no signal.
GREEN_INTERVALS = {"左转": (15, 23), "直行": (0, 10)}
RED, AMBER, GREEN = "红", "黄", "绿"
SIGNAL_COLORS = {RED: "#ff3b30", AMBER: "#ffcc00", GREEN: "#2ee06a"}


@dataclass(frozen=True)
class Vehicle:
    """A vehicle that reaches the stop line at `arrival_time`.

    If `departure_time` is nonzero, it waits until then with its front `stop_offset` pixels past the line.
    """

    plate: str
    lane: str
    arrival_time: float
    departure_time: float = 0
    stop_offset: int = -24
    is_ambulance: bool = False

    def compute_front_x(self, time: float) -> float:
        if self.departure_time:
            stop_x, departure_time = STOP_LINE_X + self.stop_offset, self.departure_time
        else:
            stop_x, departure_time = STOP_LINE_X, self.arrival_time
        keyframes = {
            self.arrival_time - 9: stop_x - 9 * SPEED_PIXELS_PER_SECOND,
            self.arrival_time: stop_x,
            departure_time: stop_x,
            departure_time + 9: stop_x + 9 * SPEED_PIXELS_PER_SECOND,
        }
        return interpolate_value(keyframes, time)

    def format_plate(self) -> str:
        return f"浙B·{self.plate}"


VEHICLES = [
    Vehicle("3F816", "直行", 4), Vehicle("9T254", "右转", 6), Vehicle("6H073", "直行", 8),
    Vehicle("2M947", "左转", 9, 16), Vehicle("8C531", "直行", 11.8), Vehicle("7K329", "直行", 14.4),
    Vehicle("5R160", "右转", 18), Vehicle("4P782", "左转", 20.5), Vehicle("1W605", "直行", 23, 31),
    Vehicle("6N418", "左转", 24.6), Vehicle("9E736", "左转", 35), Vehicle("3A092", "直行", 36.5),
    Vehicle("2X574", "右转", 44), Vehicle("0J120", "直行", 47, is_ambulance=True), Vehicle("8L263", "左转", 49.5),
    Vehicle("5U847", "直行", 53, 61, stop_offset=56), Vehicle("4G951", "左转", 57.5), Vehicle("7Y308", "右转", 59),
    Vehicle("1S479", "直行", 66), Vehicle("6V625", "左转", 68, 76), Vehicle("7K392", "直行", 71.5),
    Vehicle("3Z714", "右转", 75), Vehicle("2H586", "直行", 79.5), Vehicle("9M041", "左转", 81),
    Vehicle("5C937", "直行", 86, 91),
]  # fmt: skip


def get_signal_state(lane: str, time: float) -> str:
    green_start, green_end = GREEN_INTERVALS[lane]
    cycle_time = time % SIGNAL_CYCLE_SECONDS
    if green_start <= cycle_time < green_end:
        return GREEN
    if green_end <= cycle_time < green_end + AMBER_SECONDS:
        return AMBER
    return RED


def draw_background() -> Canvas:
    canvas = Canvas(960, 540, "#6f8f62", scale=1)
    canvas.draw_rectangle((0, 110, 960, 470), "#4b4e53")
    for y in (230, 350):
        canvas.draw_dashed_line([(0, y), (STOP_LINE_X, y)], "white", 3, 30)
    canvas.draw_rectangle((STOP_LINE_X, 110, STOP_LINE_X + 8, 470), "white")
    for lane, y in LANE_CENTER_Y.items():
        canvas.draw_centered_text((500, y), lane, 30, "#c9cbcf", "bold")
    canvas.draw_text((16, 506), "临江物流园 2 号路口", 20, "white")
    canvas.draw_rectangle((760, 482, 944, 528), "#1d4fa8", "white", 2)
    canvas.draw_centered_text((852, 504), "右转不受灯控", 22, "white")
    return canvas


def draw_frame(background: Canvas, time: float) -> Canvas:
    canvas = background.copy()
    for left, lane in zip((470, 720), GREEN_INTERVALS, strict=True):
        canvas.draw_rectangle((left, 24, left + 220, 88), "#15171a", corner_radius=10)
        canvas.draw_centered_text((left + 38, 55), lane, 23, "white")
        for index, (state, color) in enumerate(SIGNAL_COLORS.items()):
            fill = color if get_signal_state(lane, time) == state else "#303236"
            canvas.draw_circle((left + 96 + index * 46, 56), 18, fill)
    for index, vehicle in enumerate(VEHICLES):
        front_x, y = vehicle.compute_front_x(time), LANE_CENTER_Y[vehicle.lane]
        if not 0 < front_x < 960 + VEHICLE_LENGTH:
            continue
        color = "white" if vehicle.is_ambulance else VEHICLE_COLORS[index % len(VEHICLE_COLORS)]
        body_box = (front_x - VEHICLE_LENGTH, y - 38, front_x, y + 38)
        canvas.draw_rectangle(body_box, color, FOREGROUND_COLOR, 2, 14)
        canvas.draw_rectangle((front_x - 26, y - 30, front_x - 14, y + 30), "#a9cfe6")
        canvas.draw_rectangle((front_x - 146, y - 14, front_x - 30, y + 16), "#1546b0")
        canvas.draw_centered_text((front_x - 88, y), vehicle.format_plate(), 21, "white", "bold")
        if vehicle.is_ambulance:
            canvas.draw_centered_text((front_x - 88, y - 26), "＋救护", 18, "#d21f1f", "bold")
    return canvas


def find_crossing_vehicles(signal_state: str) -> list[Vehicle]:
    """Return the vehicles, except ambulances, that cross the line without stopping during `signal_state`."""
    crossing_vehicles = []
    for vehicle in VEHICLES:
        is_exempt = vehicle.lane not in GREEN_INTERVALS or vehicle.is_ambulance
        if is_exempt or vehicle.departure_time:
            continue
        if get_signal_state(vehicle.lane, vehicle.arrival_time) == signal_state:
            crossing_vehicles.append(vehicle)
    return crossing_vehicles


def generate_task_files(task_directory: Path) -> None:
    video_path = task_directory / "workspace/junction.mp4"
    save_canvas_video(video_path, DURATION_SECONDS, partial(draw_frame, draw_background()))
    violators = find_crossing_vehicles(RED)
    rows = [[vehicle.format_plate(), vehicle.lane, vehicle.arrival_time] for vehicle in violators]
    save_csv(task_directory / "solutions/red.csv", "车牌,车道,秒", rows)
    summary = {
        "vehicles": len(VEHICLES),
        "amber": [vehicle.format_plate() for vehicle in find_crossing_vehicles(AMBER)],
        "stopped_over_line": [vehicle.format_plate() for vehicle in VEHICLES if vehicle.stop_offset > 0],
    }
    save_json(task_directory / "solutions/others.json", summary)
    masked_plates = "、".join(f"浙B·**{vehicle.plate[2:]}" for vehicle in violators)
    notice = f"通报：以下车辆在 2 号路口闯红灯：{masked_plates}。请各位司机按信号灯通行。"
    save_text(task_directory / "solutions/notice.txt", notice)
