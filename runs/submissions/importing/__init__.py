"""Conversion of parsed runs to database rows."""
