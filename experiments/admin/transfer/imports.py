"""Importing: choose a file, match its columns, and follow the job."""

from dataclasses import fields
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone

from experiments.admin.lists import page_of
from experiments.admin.pages import actor_and_time, render_page
from experiments.models import Experiment
from experiments.models.imports import STALLED_AFTER, Import, Upload
from experiments.transfer import imports
from experiments.transfer.reading.errors import FileError
from experiments.transfer.reading.options import Layout, Reading
from experiments.transfer.uploads import GONE, local_copy

from .forms import OptionsForm, in_page_words, mark_field
from .uploads import LIMIT, Preview, own_upload, preview, receive

Kind = Import.Kind
FIELDS = {
    Kind.OBSERVATIONS: (
        *("unit", "time", "event", "event_name", "value", "zeros", "id", "keep", "where"),
        *("no_id", "no_experiment", "add", "correct"),
    ),
    Kind.ASSIGNMENTS: ("unit", "time", "arm", "keep", "where"),
    Kind.LINKS: ("anonymous", "unit", "where"),
    Kind.BUNDLE: (),
}


class KindForm(forms.Form):
    kind = forms.ChoiceField(label="What it holds", choices=Kind.choices)


class TargetForm(forms.Form):
    experiment = forms.ModelChoiceField(
        Experiment.objects.filter(archived_at=None).exclude(status=Experiment.Status.CONCLUDED),
        help_text="Its arms' keys must be those in the file. For an old test, make a draft first.",
        empty_label="—",
    )


def list_imports(request: HttpRequest) -> HttpResponse:
    form, error = KindForm(request.POST or None), ""
    if form.is_valid():
        try:
            return redirect(_columns_url(receive(request).pk, form.cleaned_data))
        except FileError as fault:
            error = str(fault)
    jobs = (
        Import.objects.filter(source=None)
        .select_related("experiment")
        .defer("faults", "notes", "options")
    )
    page = page_of(request, jobs, 25)
    return render_page(
        request, "transfer/imports.html", "Imports", form=form, error=error, page=page, **LIMIT
    )


def match_columns(request: HttpRequest, pk: int) -> HttpResponse:
    stored = own_upload(request, pk)
    kind = Kind(request.GET["kind"] if request.GET.get("kind") in Kind.values else "observations")
    data = request.POST if request.method == "POST" else request.GET
    asked = data if "start" in request.POST else None
    reading_form, target = OptionsForm(Reading, data), TargetForm(asked, initial=data.dict())
    form, shown, error = OptionsForm(Layout, None), Preview(), ""
    try:
        if reading := reading_form.read():
            if kind != Kind.BUNDLE:
                with local_copy(stored) as path:
                    shown = preview(path, reading)
            form = OptionsForm(Layout, asked, shown.names)
            form.initial = _chosen_columns(data, shown, kind)
            if form.is_valid() and (kind != Kind.ASSIGNMENTS or target.is_valid()):
                experiment = target.cleaned_data["experiment"] if kind == Kind.ASSIGNMENTS else None
                values = form.cleaned_data | reading_form.cleaned_data
                return _start(request, stored, kind, values, experiment)
    except FileError as fault:
        error = in_page_words(str(fault))
        mark_field(fault.option, str(fault), form, reading_form)
    else:
        if request.method == "GET" and (last := stored.imports.first()) and last.question:
            mark_field(last.question, last.message, form, reading_form)
    return render_page(
        request,
        "transfer/import_columns.html",
        f"Import {stored.name}",
        kind=kind,
        error=error,
        preview=shown,
        reading_form=reading_form,
        fields=[*(target if kind == Kind.ASSIGNMENTS else ()), *form.only(*FIELDS[kind])],
        is_open=bool(error or reading_form.errors or "again" in request.GET),
    )


def _chosen_columns(data: QueryDict, shown: Preview, kind: str) -> dict[str, Any]:
    """What the person has set. A column that a new reading no longer has gives way to the usual."""
    chosen = {name: data[name] for name in FIELDS[Kind(kind)] if name in data}
    columns = {each.name for each in fields(Layout) if each.metadata.get("column")}
    lost = {name for name in columns & chosen.keys() if chosen[name] not in ("", *shown.names)}
    kept = {name: value for name, value in chosen.items() if name not in lost}
    return shown.usual | kept | {"where": data.getlist("where")}


def show_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Import, pk=pk)
    experiment = job.experiment if job.kind == Kind.ASSIGNMENTS else None
    if request.method == "POST":
        if job.upload_id is None:
            messages.error(request, GONE)
            return redirect("admin:import_outcome", job.pk)
        stored = own_upload(request, job.upload_id)
        return _start(request, stored, job.kind, job.options, experiment)
    change_url = ""
    if job.upload and job.upload.user_id == request.user.pk:
        settings = {"kind": job.kind, "experiment": experiment and experiment.pk, "again": 1}
        change_url = _columns_url(job.upload.pk, job.options | settings)
    return render_page(
        request,
        "transfer/import_outcome.html",
        f"{'Dry run' if job.dry_run else 'Import'} of {job.name}",
        job=job,
        is_running=job.state in (*Import.OPEN, Import.State.UNDOING),
        can_undo=imports.why_not_undone(job) is None and not _is_being_undone(job),
        why_not=job.written_rows and not job.digest and imports.why_not_undone(job),
        message=in_page_words(job.message),
        notes=list(map(in_page_words, job.notes)),
        faults=[fault | {"cause": in_page_words(fault["cause"])} for fault in job.faults],
        change_url=change_url,
    )


def _is_being_undone(job: Import) -> bool:
    """An undo whose worker has died can be asked for again."""
    return job.state == Import.State.UNDOING and timezone.now() - job.updated_at < STALLED_AFTER


def undo_import(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Import, pk=pk)
    refusal = imports.why_not_undone(job)
    if request.method == "POST" and refusal is None:
        imports.enqueue_undo(job, *actor_and_time(request))
        return redirect("admin:import_outcome", job.pk)
    return render_page(
        request, "transfer/import_undo.html", f"Undo the import of {job}", job=job, refusal=refusal
    )


def _start(
    request: HttpRequest, stored: Upload, kind: str, values: dict, experiment: Experiment | None
) -> HttpResponse:
    how = request.POST.get("start")
    values = values | {"dry_run": how == "dry_run", "skip_bad_rows": how == "skip_bad_rows"}
    job = imports.new_import(stored.name, kind, values, *actor_and_time(request), experiment)
    imports.enqueue(job, stored)
    return redirect("admin:import_outcome", job.pk)


def _columns_url(upload_id: int, values: dict) -> str:
    query = urlencode({name: value for name, value in values.items() if value}, doseq=True)
    return f"{reverse('admin:import_upload', args=[upload_id])}?{query}"
