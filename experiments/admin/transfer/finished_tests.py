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
from .uploads import LIMIT, PREVIEW_ROWS, Preview, own_upload, receive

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
    from experiments.transfer.finished_tests.columns import Columns, usual_date_column
    from experiments.transfer.finished_tests.verdicts import analyze
    from experiments.transfer.reading.table import open_table

    stored, asked = own_upload(request, pk), request.GET if "run" in request.GET else None
    reading_form = OptionsForm(Reading, request.GET)
    form, shown = OptionsForm(Question, None), Preview()
    context: dict[str, Any] = {}
    try:
        if reading := reading_form.read():
            with local_copy(stored) as path:
                with open_table(path, reading) as table:
                    shown = Preview(table.names, table.head(PREVIEW_ROWS).rows())
                    form = OptionsForm(Question, asked, shown.names)
                    if not asked:
                        likely = Columns(table).likely_options()
                        form.initial = likely | {"date": usual_date_column(table)}
                        form.initial |= {name: v for name, v in request.GET.dict().items() if v}
                if question := form.read():
                    context = _shown(analyze(path, question, reading))
    except FileError as error:
        context = _question(error, form, reading_form)
    on_top = context.get("asked_field")
    return render_page(
        request,
        "transfer/analyze.html",
        f"Analysis of {stored.name}",
        preview=shown,
        reading_form=[field for field in reading_form if field is not on_top],
        main_fields=[field for field in form.only(*MAIN_FIELDS) if field is not on_top],
        more_fields=[f for f in form if f.name not in MAIN_FIELDS and f is not on_top],
        is_open="error" in context
        or bool(form.errors or reading_form.errors or form.initial.keys() & {"event", "where"}),
        **context,
    )


def _question(error: FileError, *forms: OptionsForm) -> dict[str, Any]:
    """The field that answers the error leaves its place, to stand at the top with the message."""
    message, faults = str(error), []
    if isinstance(error, BadRowsError):
        message, faults = bad_rows_advice(error.rows.count), _faults(error.rows)
    mark_field(error.option, message, *forms)
    field = next((f for form in forms for f in form if f.name == error.option), None)
    if field is not None:
        field.field.widget.attrs["form"] = "question"
    return {"error": in_page_words(message), "faults": faults, "asked_field": field}


def _shown(analysis: "Analysis") -> dict[str, Any]:
    health = (replace(one, text=in_page_words(one.text)) for one in analysis.results.health)
    return {
        "results": replace(analysis.results, health=tuple(health)),
        "notes": list(map(in_page_words, analysis.notes)),
        "faults": _faults(analysis.skipped),
    }


def _faults(rows: BadRows) -> list[BadRow]:
    return [replace(row, cause=in_page_words(row.cause)) for row in rows.listed]
