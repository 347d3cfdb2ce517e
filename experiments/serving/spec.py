"""An experiment's serving spec, which this server and the SDKs all evaluate."""

from collections.abc import Iterator

from django.db.models import Prefetch, QuerySet

from experiments.models import Arm, Experiment, LinkedId
from manyarm_rules.spec import ArmConfig, Spec, version_needed


def load_specs(experiments: QuerySet[Experiment]) -> Iterator[tuple[Experiment, Spec]]:
    # Arms are read after the period, so there is always an arm for each of its weights.
    gone = {"experiment__hold_us__isnull": False, "retired_at__isnull": False}
    arms = Prefetch("arms", Arm.objects.exclude(**gone))
    found = experiments.select_related("period", "group").prefetch_related(arms, "testers")
    testers = [tester.unit for experiment in found for tester in experiment.testers.all()]
    persons = LinkedId.objects.persons_of(testers)
    return ((experiment, _make_spec(experiment, persons)) for experiment in found)


def _make_spec(experiment: Experiment, persons: dict[str, set[str]]) -> Spec:
    arms, period, group = experiment.listed_arms(), experiment.period, experiment.group
    keys: dict[int | None, str] = {arm.pk: arm.key for arm in arms}
    start = experiment.group_start
    listed = {one.unit: keys[one.arm_id] for one in experiment.testers.all() if one.arm_id in keys}
    linked = {one: arm for unit, arm in listed.items() for one in sorted(persons.get(unit, ()))}
    spec = Spec(
        key=experiment.key,
        hash_version=1,
        status=experiment.status,
        salt=experiment.salt,
        period=period.number if period else None,
        weights=period.weights if period else [],
        arms=[
            ArmConfig(key=arm.key, payload=arm.payload, retired=arm.retired_at is not None)
            for arm in arms
        ],
        chosen_arm=keys.get(experiment.chosen_arm_id),
        traffic=experiment.traffic,
        targeting=experiment.targeting or None,
        group=(group.salt, start, start + experiment.group_share) if group else None,
        testers=linked | listed,
        pool=experiment.is_pool,
    )
    if experiment.rule:
        spec["rule"] = experiment.rule
    if period and period.contexts and experiment.status != Experiment.Status.CONCLUDED:
        spec["contexts"] = period.contexts
    if experiment.randomise_by:
        spec["randomise_by"] = experiment.randomise_by
    if experiment.hold_us:
        spec["hold_us"] = experiment.hold_us
        spec["weights"] = _weights_of(arms, spec["weights"]) if period else []
        if contexts := spec.get("contexts"):
            rows = [_weights_of(arms, row) for row in contexts["weights"]]
            spec["contexts"] = {**contexts, "weights": rows}
    spec["hash_version"] = version_needed(spec)
    return spec


def _weights_of(arms: list[Arm], weights: list[float]) -> list[float]:
    """The arms may have changed since the period was read. The next reading will have both."""
    own = [weights[arm.index] if arm.index < len(weights) else 0.0 for arm in arms]
    return own if any(own) else [1 / len(arms)] * len(arms)
