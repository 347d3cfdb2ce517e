"""Analysing an uploaded file. The question is in the address, so Back and reload work."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from experiments.admin.pages import render_page
from experiments.transfer.reading.errors import (
    BadRow,
    BadRows,
    BadRowsError,
    FileError,
    bad_rows_advice,
)
from experiments.transfer.reading.options import Question, Reading
from experiments.transfer.uploads import local_copy

from .forms import OptionsForm, in_page_words, mark_field
from .uploads import LIMIT, Preview, own_upload, preview, receive

if TYPE_CHECKING:
    from experiments.transfer.finished_tests.verdicts import Analysis

MAIN_FIELDS = ("arm", "metric", "control", "unit", "count", "date")


def choose_file(request: HttpRequest) -> HttpResponse:
    error = ""
    if request.method == "POST":
        try:
            return redirect("admin:analyze_upload", receive(request).pk)
        except FileError as fault:
            error = str(fault)
    return render_page(
        request, "transfer/analyze_upload.html", "Analyse a file", error=error, **LIMIT
    )


def show_analysis(request: HttpRequest, pk: int) -> HttpResponse:
    from experiments.transfer.finished_tests.verdicts import analyze

    stored, asked = own_upload(request, pk), request.GET if "run" in request.GET else None
    reading_form = OptionsForm(Reading, request.GET)
    form, shown = OptionsForm(Question, None), Preview()
    context: dict[str, Any] = {}
    try:
        if reading := reading_form.read():
            with local_copy(stored) as path:
                shown = preview(path, reading)
                form = OptionsForm(Question, asked, shown.names)
                form.initial = shown.usual
                if question := form.read():
                    analysis = analyze(path, question, reading)
                    context = _shown(analysis)
    except BadRowsError as error:
        advice = in_page_words(bad_rows_advice(error.rows.count))
        context = {"error": advice, "faults": _faults(error.rows)}
    except FileError as error:
        context = {"error": in_page_words(str(error))}
        mark_field(error.option, str(error), form, reading_form)
    return render_page(
        request,
        "transfer/analyze.html",
        f"Analysis of {stored.name}",
        preview=shown,
        reading_form=reading_form,
        main_fields=form.only(*MAIN_FIELDS),
        more_fields=[field for field in form if field.name not in MAIN_FIELDS],
        is_open="error" in context or bool(form.errors or reading_form.errors),
        **context,
    )


def _shown(analysis: "Analysis") -> dict[str, Any]:
    health = (replace(one, text=in_page_words(one.text)) for one in analysis.results.health)
    return {
        "results": replace(analysis.results, health=tuple(health)),
        "notes": list(map(in_page_words, analysis.notes)),
        "faults": _faults(analysis.skipped),
    }


def _faults(rows: BadRows) -> list[BadRow]:
    return [replace(row, cause=in_page_words(row.cause)) for row in rows.listed]
