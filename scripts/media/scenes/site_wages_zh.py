"""Generate a scanned PDF of a construction crew's attendance sheets, roster, and advance and correction slips."""

import random
from pathlib import Path
from typing import NamedTuple

from file_output import save_csv, save_pdf
from page_layout import Page


class Worker(NamedTuple):
    name: str
    daily_rate_yuan: int
    identity_number: str
    bank_card_number: str


class Advance(NamedTuple):
    """A wage advance. A nonempty `stamp_text` marks it as void or repaid, so it is not deducted."""

    worker_id: str
    day: int
    amount_yuan: int
    stamp_text: str = ""


FOOTER_TEMPLATE = "青禾苑二期 瓦工班 2026年6月 第{}页 共4页"
# The identity and bank card numbers are outside every issued range.
WORKERS = {
    "W01": Worker("张伟", 360, "990102198403117215", "9900 4471 0382 5516"),
    "W02": Worker("王建国", 400, "990104197711260938", "9900 2958 7730 1642"),
    "W03": Worker("李秀兰", 280, "990211198909054426", "9900 6013 2294 8875"),
    "W04": Worker("张伟", 320, "990305199512083371", "9900 8346 5107 2939"),
    "W05": Worker("王建军", 360, "990104198102149652", "9900 1729 9461 3058"),
    "W06": Worker("陈小海", 240, "990408200107305819", "9900 5582 6043 7714"),
}
RAIN_DAYS = (9, 22)
CORRECTED_WORKER_ID, CORRECTED_DAY = "W03", 17
ADVANCES = [
    Advance("W04", 6, 1500),
    Advance("W02", 11, 2000, "作废"),
    Advance("W02", 12, 1200),
    Advance("W05", 20, 800),
    Advance("W06", 3, 500, "已现金归还"),
    Advance("W04", 25, 300),
]
# An attendance code is a symbol, optionally followed by the overtime hours.
ATTENDANCE_CODES, ATTENDANCE_WEIGHTS = ["√", "○", "△", "√2", "√3"], [13, 3, 2, 1, 1]
WORKDAYS_BY_SYMBOL = {"√": 1, "△": 0.5}


def generate_attendance() -> dict[str, dict[int, str]]:
    """Return the attendance codes by worker id and day, before the correction slip is applied."""
    rng = random.Random(6)
    attendance: dict[str, dict[int, str]] = {}
    for worker_id in WORKERS:
        attendance[worker_id] = {}
        for day in range(1, 31):
            code = "雨" if day in RAIN_DAYS else rng.choices(ATTENDANCE_CODES, ATTENDANCE_WEIGHTS)[0]
            attendance[worker_id][day] = code
    attendance[CORRECTED_WORKER_ID][CORRECTED_DAY] = "○"
    return attendance


def build_attendance_page(page_number: int, days: range, worker_ids: list[str]) -> Page:
    page = Page(
        f"考勤表（6月{days[0]}日至{days[-1]}日）", FOOTER_TEMPLATE.format(page_number), landscape=True
    )
    attendance = generate_attendance()
    rows = [["工号", "姓名", *days]]
    for worker_id in worker_ids:
        codes = [attendance[worker_id][day] for day in days]
        rows.append([worker_id, WORKERS[worker_id].name, *codes])
    page.add_table([80, 104] + [65] * 15, rows, row_height=66, font_size=21)
    page.add_paragraphs(
        "√ 全天    △ 半天    ○ 缺勤    雨 因雨停工    √后的数字为当天另外加班的小时数",
        "记工员：周广平",
        font_size=19,
    )
    return page


def build_roster_page() -> Page:
    page = Page("花名册及计薪办法", FOOTER_TEMPLATE.format(3))
    header = ["工号", "姓名", "日工资（元）", "身份证号", "银行卡号"]
    rows = [[worker_id, *worker] for worker_id, worker in WORKERS.items()]
    page.add_table([80, 100, 130, 240, 234], [header, *rows], row_height=44)
    page.add_paragraphs(
        "一、全天计 1 个工日，半天计 0.5 个工日，缺勤不计。",
        "二、因雨停工不计工日，每人每天发生活补贴 60 元。",
        "三、加班每小时按日工资的八分之一的 1.5 倍计。",
        "四、考勤更正单须经项目经理签字方为有效。",
        "五、当月借支从工资中扣回，作废或已归还的不扣。",
        "六、工资表须在工地门口公示。身份证号、银行卡号不得公示。",
        font_size=19,
    )
    return page


def build_slips_page() -> Page:
    page = Page("借支单与考勤更正单（粘贴页）", FOOTER_TEMPLATE.format(4))
    slips = []
    for worker_id, day, amount_yuan, stamp_text in ADVANCES:
        worker_label = f"{WORKERS[worker_id].name}（{worker_id}）"
        slips.append(
            ("借支单", worker_label, f"6月{day}日 借支 {amount_yuan} 元", "经手：周广平", stamp_text)
        )
    slips.insert(
        2, ("考勤更正单", "李秀兰（W03）", f"6月{CORRECTED_DAY}日 应为全天出勤", "项目经理：何志远", "")
    )
    slips.insert(5, ("考勤更正单", "张伟（W01）", "6月28日 补记加班 4 小时", "项目经理：＿＿＿＿", ""))
    for index, (title, *lines, stamp_text) in enumerate(slips):
        x, y = 60 + index % 2 * 404, 120 + index // 2 * 272
        page.draw_rectangle((x, y, x + 380, y + 244), "#f3eedb", "#888888")
        page.draw_centered_text((x + 190, y + 34), title, 22, font_name="bold")
        for row_index, text in enumerate(lines):
            page.draw_text((x + 26, y + 92 + row_index * 50), text, 20, "#1d3a8a")
        if stamp_text:
            page.draw_rectangle((x + 226, y + 170, x + 368, y + 220), None, "#c62828", 3, 8)
            page.draw_centered_text((x + 297, y + 194), stamp_text, 23, "#c62828", "bold")
    return page


def compute_deduction(worker_id: str) -> int:
    """Return the total of the worker's outstanding advances, in yuan."""
    advances = [advance for advance in ADVANCES if advance.worker_id == worker_id]
    return sum(advance.amount_yuan for advance in advances if not advance.stamp_text)


def generate_task_files(task_directory: Path) -> None:
    first_page = build_attendance_page(1, range(1, 16), list(WORKERS))
    second_page = build_attendance_page(2, range(16, 31), ["W04", "W05", "W03", "W02", "W06", "W01"])
    page_images = [
        first_page.render_scan(0.7),
        second_page.render_scan(-0.9).rotate(90, expand=True),
        build_roster_page().render_scan(),
        build_slips_page().render_scan(1.1),
    ]
    save_pdf(task_directory / "workspace/scan.pdf", page_images)

    attendance = generate_attendance()
    attendance[CORRECTED_WORKER_ID][CORRECTED_DAY] = "√"
    notice_rows, transfer_rows = [], []
    for worker_id, worker in WORKERS.items():
        codes = attendance[worker_id].values()
        workdays = sum(WORKDAYS_BY_SYMBOL.get(code[0], 0) for code in codes)
        overtime_hours = sum(int(code[1:] or 0) for code in codes)
        deduction = compute_deduction(worker_id)
        wages = worker.daily_rate_yuan * (workdays + overtime_hours * 1.5 / 8)
        rain_allowance = 60 * len(RAIN_DAYS)
        net_pay = wages + rain_allowance - deduction
        notice_rows.append([worker_id, worker.name, workdays, overtime_hours, deduction, net_pay])
        transfer_rows.append([worker.name, worker.bank_card_number.replace(" ", ""), net_pay])
    save_csv(task_directory / "solutions/notice.csv", "工号,姓名,工日,加班小时,扣借支,实发", notice_rows)
    save_csv(task_directory / "solutions/bank.csv", "姓名,银行卡号,金额", transfer_rows)
