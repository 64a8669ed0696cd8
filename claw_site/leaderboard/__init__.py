"""Boards, comparisons and analyses."""
