"""Model-name aliases."""

from django.db import models

from tasks_app.fields import SanitizedTextField


class Alias(models.Model):
    """Runs named `name` are ranked as runs of `model`. `key` is `normalize_model_name(name)`."""

    key = SanitizedTextField(unique=True)
    name = SanitizedTextField()
    model = SanitizedTextField()
    author = SanitizedTextField()

    class Meta:
        ordering = ["model", "name"]
