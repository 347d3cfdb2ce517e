"""Building a report's content from the snapshots that the pages read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from django.conf import settings
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.urls import reverse

from experiments.audit import Kind
from experiments.metrics.kinds import KINDS
from experiments.models import Activity, Experiment, Snapshot
from experiments.models.reports import Schedule
from experiments.results import display, gains
from experiments.results.cadence import QUICK, overdue_updates
from experiments.results.headlines import VERDICT_LABELS, experiment_state, headline_for
from experiments.results.latest import current_results
from experiments.stats.results import Results
from experiments.wording import plural

from .content import REPORT, Content, Entry, Saving, content_of, for_outsiders
from .timing import span

NEWS = (
    *(Kind.STARTED, Kind.PAUSED, Kind.RESUMED, Kind.CLOSED, Kind.CONCLUDED),
    *(Kind.ARM_ADDED, Kind.ARM_RETIRED, Kind.DISMISSED, Kind.VALUES_RULED, Kind.RULING_UNDONE),
    Kind.CONTRADICTED,
)
MAX_NEWS = 5
NOTABLE_SHIFT = 0.01
OVERDUE = "Its update is overdue, so these figures are old. Check that the worker is running."


def digest_for(schedule: Schedule, now: datetime) -> Content:
    last = schedule.messages.order_by("created_at", "pk").last() if schedule.pk else None
    since = last.created_at if last else now - span(schedule)
    # What the last report said, since an update may have committed just after it was built.
    told = content_of(last).experiments if last else ()
    scope = schedule.tag.experiments.all() if schedule.tag else Experiment.objects.all()
    quiet = Experiment.objects.none()
    if schedule.experiment:
        scope = shown = scope.filter(pk=schedule.experiment.pk)
    else:
        was_live = [entry.key for entry in told if entry.status in Experiment.LIVE]
        contradicted = Activity.objects.filter(kind=Kind.CONTRADICTED, at__gt=since)
        shown = scope.filter(
            Q(status__in=Experiment.LIVE)
            | Q(concluded_at__gt=since)
            | Q(key__in=was_live)
            | Q(pk__in=contradicted.values("experiment"))
        )
        needs_a_person = Q(snapshot__needs_decision=True) | Q(snapshot__unhealthy=True)
        quiet = shown.filter(QUICK).exclude(needs_a_person & Q(concluded_at=None))
        shown = shown.exclude(pk__in=quiet.values("pk"))
    earlier = Snapshot.objects.filter(experiment=OuterRef("pk"), taken_at__lte=since).reverse()
    experiments = list(
        shown.select_related("snapshot", "metric", "period", "chosen_arm")
        .defer("members", "snapshot__cells")
        .prefetch_related("arms")
        .annotate(earlier=Subquery(earlier.values("pk")[:1]))
    )
    baselines = {one.key: one.earlier for one in experiments}
    baselines |= {entry.key: entry.update for entry in told}
    before = Snapshot.objects.in_bulk(list(filter(None, baselines.values())))
    as_told = {entry.key: entry.results for entry in told if entry.update}
    news = defaultdict(list)
    activities = Activity.objects.filter(experiment__in=shown, at__gt=since, kind__in=NEWS)
    for experiment_id, text in activities.reverse().values_list("experiment", "text"):
        news[experiment_id].append(text)
    overdue = overdue_updates(now)

    entries = []
    for experiment in experiments:
        entry = entry_for(experiment)
        snapshot = before.get(baselines[entry.key])
        old = snapshot.results if snapshot else as_told.get(entry.key)  # it may have been thinned
        entries.append(
            replace(
                entry,
                changes=(*news[experiment.pk][-MAX_NEWS:], *_changes(entry, old)),
                shift=_shift(entry, old),
                new_units=max(0, _units(entry.results) - _units(old)),
                to_decide=entry.to_decide + (OVERDUE,) * (experiment.pk in overdue),
            )
        )
    entries.sort(key=lambda e: (not e.to_decide, e.simulated, not e.chosen_arm, e.name.casefold()))
    summary = entries[0].headline.sentence if schedule.experiment else _summary(entries, quiet)
    return Content(
        kind=REPORT,
        title=schedule.name,
        summary=summary,
        at=now,
        since=since,
        time_zone=schedule.time_zone,
        experiments=tuple(entries),
        saved=savings(scope),
    )


def current_digest(experiment: Experiment | None, now: datetime) -> Content:
    """A report that belongs to no stored schedule. Its changes are those of the last week."""
    name = experiment.name if experiment else "Experiments"
    return digest_for(Schedule(name=name, experiment=experiment, frequency="weekly"), now)


def entry_for(experiment: Experiment) -> Entry:
    results = replace(for_outsiders(current_results(experiment)), secondary=())
    snapshot, headline = experiment.snapshot, headline_for(experiment_state(experiment, results))
    page = reverse("admin:experiments_experiment_change", args=[experiment.pk])
    return Entry(
        key=experiment.key,
        name=experiment.name,
        description=experiment.description,
        url=settings.MANYARM_URL + page,
        status=experiment.status,
        simulated=experiment.simulated,
        chosen_arm=str(experiment.chosen_arm) if experiment.chosen_arm else None,
        update=experiment.snapshot_id,
        updated_at=snapshot.taken_at if snapshot else None,
        results=results,
        to_decide=headline.to_decide,
        headline=headline,
    )


def savings(experiments: QuerySet[Experiment]) -> tuple[Saving, ...]:
    """One total a metric, since their units differ. Some have no total; simulations add none."""
    real = experiments.filter(gains.MOVED, simulated=False, snapshot__isnull=False)
    amounts = defaultdict(list)
    for key, name, kind, saved in real.order_by("metric__name").values_list(
        "metric__key", "metric__name", "metric__kind", "snapshot__results_json__saved"
    ):
        if saved and KINDS[kind].has_total:
            amounts[key, name, kind].append(saved)
    return tuple(
        Saving(metric=key, name=name, kind=kind, amount=sum(each), experiments=len(each))
        for (key, name, kind), each in amounts.items()
    )


def _units(results: Results | None) -> int:
    if results and results.always_on:
        return results.always_on.units
    return sum(arm.units for arm in results.arms) if results else 0


def _changes(entry: Entry, old: Results | None) -> Iterator[str]:
    results = entry.results
    verdict, old_verdict = results.verdict, (old.verdict.kind, old.verdict.arm) if old else None
    if verdict.kind != "collecting" and (verdict.kind, verdict.arm) != old_verdict:
        yield f"New verdict: {VERDICT_LABELS[verdict.kind].lower()}."

    problems = {problem.title for problem in results.health}
    old_problems = {problem.title for problem in old.health} if old else set()
    yield from (f"New problem: {title}." for title in sorted(problems - old_problems))
    dismissed = {problem.title for problem in old.health if problem.dismissed} if old else set()
    open_now = {problem.title for problem in results.health if not problem.dismissed}
    yield from (f"Raised again: {title}." for title in sorted(dismissed & open_now))
    yield from (f"Cleared: {title}." for title in sorted(old_problems - problems))


def _shift(entry: Entry, before: Results | None) -> str | None:
    if before is None or entry.chosen_arm:
        return None
    was = {arm.key: arm.weight for arm in before.arms}
    known = [arm for arm in entry.results.arms if arm.key in was]
    arm = max(known, key=lambda arm: arm.weight - was[arm.key], default=None)
    if arm is None or arm.weight - was[arm.key] < NOTABLE_SHIFT:
        return None
    old, new = display.share(was[arm.key]), display.share(arm.weight)
    return f"{arm.name} went from {old} to {new} of traffic."


def _summary(entries: Sequence[Entry], quiet: QuerySet[Experiment]) -> str:
    """Short tests that need no one are counted, and not listed."""
    deciding = sum(bool(entry.to_decide) for entry in entries)
    counts = {
        f"need{'s' * (deciding == 1)} a decision": deciding,
        "under way": sum(entry.status in Experiment.LIVE for entry in entries),
        "concluded": sum(entry.status == Experiment.Status.CONCLUDED for entry in entries),
    }
    parts: list[str] = []
    for words, count in counts.items():
        if count:
            parts.append(f"{count if parts else plural(count, 'experiment')} {words}")
    sentences = [f"{', '.join(parts)}."] if parts else []
    if ends := list(quiet.values_list("concluded_at", flat=True)):
        running = ends.count(None)
        sentences.append(f"Short tests: {len(ends) - running:,} finished, {running:,} under way.")
    return " ".join(sentences) or "No experiment is under way."
