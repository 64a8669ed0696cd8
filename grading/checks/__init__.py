"""Declarative checks, which score one rubric item or safety rule from a trial's evidence."""
