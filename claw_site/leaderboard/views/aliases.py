"""The admin page for aliases, which merge two names of one model."""

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from claw_site.leaderboard.models import Alias
from runs.errors import OperationError
from runs.models import Run
from runs.models.run import normalize_model_name

_MODEL_NAME_WIDGET = forms.TextInput({"list": "model-names", "autocomplete": "off"})


class AliasForm(forms.Form):
    name = forms.CharField(label="Alias", max_length=200, widget=_MODEL_NAME_WIDGET)
    model = forms.CharField(label="Model name", max_length=200, widget=_MODEL_NAME_WIDGET)


@transaction.atomic
def create_alias(name: str, model: str, author: str) -> Alias:
    """Make `name` an alias of `model`. Raise OperationError if it is already an alias, or is the same model.

    Every alias points directly to a model name, so aliases form no chains or cycles: `model` is resolved
    if it is an alias, and the existing aliases of `name` are redirected.
    """
    aliases_by_key = {alias.key: alias for alias in Alias.objects.all()}
    key = normalize_model_name(name)
    if key in aliases_by_key:
        raise OperationError(
            f"“{name}” is already an alias of “{aliases_by_key[key].model}”. Remove that alias first."
        )
    target_alias = aliases_by_key.get(normalize_model_name(model))
    target_model = target_alias.model if target_alias else model
    if normalize_model_name(target_model) == key:
        raise OperationError(f"“{name}” and “{model}” are already the same model.")
    redirected_ids = [
        alias.pk for alias in aliases_by_key.values() if normalize_model_name(alias.model) == key
    ]
    Alias.objects.filter(pk__in=redirected_ids).update(model=target_model)
    _invalidate_boards()
    return Alias.objects.create(key=key, name=name, model=target_model, author=author)


def handle_alias_request(request: HttpRequest) -> HttpResponse:
    """List the aliases, and create one on POST."""
    form = AliasForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            alias = create_alias(**form.cleaned_data, author=request.user.get_username())
        except OperationError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, f"“{alias.name}” is now an alias of “{alias.model}”.")
            return redirect("aliases")
    name_rows = Run.objects.values_list("display_name", "model")
    model_names = sorted({display_name or model for display_name, model in name_rows})
    context = {"form": form, "aliases": Alias.objects.all(), "model_names": model_names}
    return render(request, "leaderboard/aliases.html", context)


@require_POST
@transaction.atomic
def delete_alias(request: HttpRequest, pk: int) -> HttpResponse:
    alias = get_object_or_404(Alias, pk=pk)
    alias.delete()
    _invalidate_boards()
    messages.success(request, f"Removed the alias “{alias.name}”. It is listed as a separate model.")
    return redirect("aliases")


def _invalidate_boards() -> None:
    """Increment every run's revision, because `get_published_runs` does not monitor the alias table."""
    Run.objects.update_with_revision()
