"""Blind labeling of judged verdicts. Labels measure the judge, and never change a score."""
