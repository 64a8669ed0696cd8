"""The models of audits, annotation and judge studies."""

from claw_site.reviews.models.audit import Review
from claw_site.reviews.models.sample import AnnotationItem, Label, Sample
from claw_site.reviews.models.study import Study, StudyVerdict

__all__ = ["AnnotationItem", "Label", "Review", "Sample", "Study", "StudyVerdict"]
