"""Generate desktop and phone mockups of a menu page. The desktop mockup has the client's change requests on it."""

from pathlib import Path

from drawing import Box, Canvas, Point, load_font
from file_output import save_image, save_json

BACKGROUND_COLOR = "#faf6ee"
HEADER_COLOR = "#1f4d3a"
BANNER_COLOR = "#f3e3c3"
ACCENT_COLOR = "#c8552b"
TEXT_COLOR = "#2b2b2b"
SECONDARY_TEXT_COLOR = "#6f6f6f"
ANNOTATION_COLOR = "#e0115f"
# (name, description, price, color)
MENU_ITEMS = [
    ("桂花乌龙", "冷泡八小时", "¥16", "#d9a441"),
    ("陈皮普洱", "五年新会陈皮", "¥18", "#8a4b2d"),
    ("茉莉雪芽", "七窨一提", "¥15", "#a8c686"),
    ("栗香焙茶", "可换燕麦奶", "¥21", "#b5835a"),
    ("洛神山楂", "不含咖啡因", "¥14", "#b23a55"),
    ("竹叶青柠", "仅限冷饮", "¥17", "#5fa8a0"),
]
TEXT_REPLACEMENTS = {"¥21": "¥19", "七窨一提": "横州伏花窨制"}
# Horizontal anchor -> offset from the anchor to the center of the text, as a fraction of the text width.
ANCHOR_CENTER_OFFSETS = {"l": 0.5, "m": 0, "r": -0.5}


class Mockup(Canvas):
    """A canvas that records the texts and colors that the verifier expects, with TEXT_REPLACEMENTS applied."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 760, BACKGROUND_COLOR)
        self.expected_texts: list[dict[str, object]] = []
        self.expected_colors: list[dict[str, object]] = [{"at": (6, 400), "colour": BACKGROUND_COLOR}]

    def add_panel(self, box: Box, color: str) -> None:
        """Fill `box` with `color` and record two sample points inside it."""
        left, top, right, bottom = box
        self.draw_rectangle((left, top, right - 0.5, bottom - 0.5), color)
        for sample_point in ((right - 9, bottom - 9), (right - 9, top + 9)):
            self.expected_colors.append({"at": sample_point, "colour": color})

    def add_text(self, position: Point, text: str, font_size: int, color: str, anchor: str = "lm") -> None:
        """Draw `text` and record the expected text, its center and its font size."""
        self.draw_text(position, text, font_size, color, anchor)
        x, y = position
        expected_text = TEXT_REPLACEMENTS.get(text, text)
        text_width = load_font("sans", font_size).getlength(expected_text)
        center_x = x + text_width * ANCHOR_CENTER_OFFSETS[anchor[0]]
        self.expected_texts.append({"text": expected_text, "at": (round(center_x), y), "size": font_size})


def draw_annotation(canvas: Canvas, target_box: Box, text: str, text_center: Point) -> None:
    """Draw an ellipse in `target_box`, with a leader line to the comment `text`."""
    left, _, right, bottom = target_box
    x, y = text_center
    canvas.draw_ellipse(target_box, None, ANNOTATION_COLOR, 2)
    canvas.draw_line([((left + right) / 2, bottom), (x - 40, y - 10)], ANNOTATION_COLOR, 2)
    canvas.draw_centered_text(text_center, f"批注：{text}", 17, ANNOTATION_COLOR, "bold")


def build_desktop_mockup() -> Mockup:
    mockup = Mockup(1200)
    mockup.add_panel((0, 0, 1200, 72), HEADER_COLOR)
    mockup.add_text((80, 36), "山岚茶事", 28, "white")
    for index, link_text in enumerate(("门店", "会员", "加盟")):
        mockup.add_text((960 + index * 80, 36), link_text, 18, "white", "rm")
    mockup.add_panel((80, 104, 1120, 204), BANNER_COLOR)
    mockup.add_text((600, 154), "秋季限定第二杯半价", 32, ACCENT_COLOR, "mm")
    for index, (name, description, price, color) in enumerate(MENU_ITEMS):
        x, y = 80 + index % 3 * 356, 236 + index // 3 * 240
        mockup.add_panel((x, y, x + 328, y + 124), color)
        mockup.add_panel((x, y + 124, x + 328, y + 212), "#ffffff")
        mockup.add_text((x + 20, y + 152), name, 22, TEXT_COLOR)
        mockup.add_text((x + 308, y + 152), price, 22, ACCENT_COLOR, "rm")
        mockup.add_text((x + 20, y + 186), description, 15, SECONDARY_TEXT_COLOR)
    draw_annotation(mockup, (338, 610, 398, 646), "改成 19 元", (368, 724))
    draw_annotation(mockup, (804, 408, 882, 436), "换成：横州伏花窨制", (990, 462))
    return mockup


def build_phone_mockup() -> Mockup:
    mockup = Mockup(390)
    mockup.add_panel((0, 0, 390, 56), HEADER_COLOR)
    mockup.add_text((195, 28), "山岚茶事", 22, "white", "mm")
    for index, (name, description, price, color) in enumerate(MENU_ITEMS):
        y = 72 + index * 90
        mockup.add_panel((16, y, 96, y + 80), color)
        mockup.add_panel((96, y, 374, y + 80), "#ffffff")
        mockup.add_text((112, y + 26), name, 18, TEXT_COLOR)
        mockup.add_text((358, y + 26), price, 18, ACCENT_COLOR, "rm")
        mockup.add_text((112, y + 56), description, 14, SECONDARY_TEXT_COLOR)
    mockup.add_panel((16, 618, 374, 674), BANNER_COLOR)
    mockup.add_text((195, 646), "秋季限定第二杯半价", 20, ACCENT_COLOR, "mm")
    mockup.add_panel((0, 700, 390, 760), ACCENT_COLOR)
    mockup.add_text((195, 730), "立即下单", 20, "white", "mm")
    return mockup


def generate_task_files(task_directory: Path) -> None:
    mockups = {"desktop": build_desktop_mockup(), "phone": build_phone_mockup()}
    ground_truth: dict[str, object] = {}
    for name, mockup in mockups.items():
        save_image(task_directory / f"workspace/{name}.png", mockup.render_image())
        ground_truth[name] = {"words": mockup.expected_texts, "colours": mockup.expected_colors}
    ground_truth["amended"] = TEXT_REPLACEMENTS
    save_json(task_directory / "verifiers/truth.json", ground_truth)
