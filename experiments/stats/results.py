"""What one update says. Pages, the API, reports and file analysis all read these.

Figures are in the metric's own units and direction, and relative lifts are fractions.
A figure that the data cannot support is None, never zero or NaN.
"""

import datetime
from dataclasses import dataclass, field
from typing import Any, Literal

from .aggregates.parts import Option

Interval = tuple[float, float]
VerdictKind = Literal["collecting", "winner", "best_bet", "keep_control", "inconclusive", "rule"]


@dataclass(frozen=True)
class Verdict:
    kind: VerdictKind
    arm: str | None
    text: str


@dataclass(frozen=True, kw_only=True)
class Observed:
    """An arm's plain figures over all enrolled units, before any cap."""

    key: str
    name: str
    units: int = 0
    total: float = 0.0
    mean: float | None = None
    retired: bool = False
    accounts: int | None = None  # where it is randomised by account


@dataclass(frozen=True, kw_only=True)
class ArmComparison(Observed):
    """An arm against the control. `difference` is unshrunk; `lift` is the figure to show."""

    difference: float | None = None
    lift: float | None = None
    lift_interval: Interval | None = None
    relative_lift: float | None = None
    relative_lift_interval: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class ArmResult(ArmComparison):
    chance_best: float
    weight: float
    expected_loss: float | None = None
    p_value: float | None = None


@dataclass(frozen=True, kw_only=True)
class FunnelStep:
    event: str
    units: tuple[int, ...]  # by arm: the enrolled units that took it, after all earlier steps


@dataclass(frozen=True, kw_only=True)
class Subtracted:
    """What a net sum takes off. Amounts are by arm, and over all enrolled units."""

    event: str
    window_hours: float
    so_far: tuple[float, ...]
    open_units: int  # more may yet be subtracted from these, so no verdict reads them
    to_come: tuple[float, ...] | None = None  # a forecast, once enough windows have closed


@dataclass(frozen=True, kw_only=True)
class MetricSummary:
    key: str
    name: str
    kind: str
    higher_is_better: bool = True
    cap: float | None = None
    capped_units: int = 0
    left_out_units: int = 0  # their values look broken, or were ruled to be
    cut_short_units: int = 0  # not compared: a pause or a retirement gave them the control
    variance_reduction: float = 0.0
    quantile: float | None = None  # an arm's `mean` is then this quantile of `total` values
    steps: tuple[FunnelStep, ...] = ()
    subtracted: Subtracted | None = None


@dataclass(frozen=True, kw_only=True)
class MetricResult:
    metric: MetricSummary
    arms: tuple[ArmComparison, ...]


@dataclass(frozen=True, kw_only=True)
class SecondaryResult(MetricResult):
    """`findings` holds the arms whose lifts stand out, given how many were looked at."""

    findings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class GuardrailResult(MetricResult):
    """`harmed` and `cleared` hold arm keys; an arm in neither is not settled yet."""

    tolerance: float
    harmed: tuple[str, ...] = ()
    cleared: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SegmentResult:
    """Intervals are widened for the number of segments and arms looked at.

    `harmed` holds the keys of arms that were about to ship, and were shown to do harm here.
    """

    attribute: str
    value: str
    arms: tuple[ArmComparison, ...]
    harmed: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DayLifts:
    """Each arm against the control, as measured on the units of one day alone.

    A long or thin test has one of these for several days.
    """

    day: int  # the day of the launch is 1
    date: datetime.date | None = None
    days: int = 1
    control_mean: float | None = None  # divide by it for relative lifts; None unless above zero
    # By arm: the lift and the ends of its 95% interval. None for the control, and for an arm with
    # too few outcomes.
    lifts: tuple[tuple[float, float, float] | None, ...]


@dataclass(frozen=True, kw_only=True)
class LiftChange:
    """An arm's lift has clearly changed with time, or the test is too `short` to show that."""

    kind: Literal["fading", "growing", "weekday", "short"]
    arm: str | None
    text: str


@dataclass(frozen=True, kw_only=True)
class SuspectValues:
    """Outcomes of one sum or count whose magnitudes, in (`above`, `up_to`], look broken."""

    metric: str
    name: str
    above: float
    up_to: float
    typical: float
    usual: float  # the typical magnitude of the outcomes below them
    units: tuple[int, ...]  # in each arm, up to the last that has an outcome
    serious: bool


@dataclass(frozen=True, kw_only=True)
class HealthProblem:
    """`extent` gives the size of each thing at fault, and `dismissed_extent` what it was when a
    person dismissed the problem. Their keys hold no unit's id."""

    check: str
    title: str
    text: str
    serious: bool
    dismissed: bool = False
    values: tuple[SuspectValues, ...] = ()
    extent: dict[str, float] = field(default_factory=dict)
    dismissed_extent: dict[str, float] = field(default_factory=dict)

    @property
    def holds(self) -> bool:
        """Whether it holds the weights and blocks the verdict."""
        return self.serious and not self.dismissed


@dataclass(frozen=True, kw_only=True)
class AttributeResult:
    """Whether the arms' effects depend on one attribute, or on a pair of them together."""

    names: tuple[str, ...]
    chance: float
    matters: bool
    differs: bool = False  # so far, though a novelty or the weekday might yet explain it
    told_apart: tuple[str, ...] = ()  # one attribute's values or bands; the rest fall back


@dataclass(frozen=True, kw_only=True)
class GroupResult:
    """The units that meet `when` and no earlier group's. The last group has no conditions."""

    label: str
    when: dict[str, Any] | None
    arm: str
    share: float
    chance_best: float  # that `arm` is the best for these units
    relative_lift: float | None = None  # of `arm` over the control
    relative_lift_interval: Interval | None = None
    weights: tuple[float, ...] = ()  # by arm, for its new units


@dataclass(frozen=True, kw_only=True)
class RuleGain:
    """The rule against the best single `arm`, for each unit. More is always better."""

    arm: str
    lift: float
    lift_interval: Interval
    relative_lift: float | None = None
    relative_lift_interval: Interval | None = None
    is_proved: bool = False


@dataclass(frozen=True, kw_only=True)
class Personalisation:
    """`text` says what matters. `rule` has the groups in words, if there are several."""

    text: str
    rule: str = ""
    attributes: tuple[AttributeResult, ...] = ()
    groups: tuple[GroupResult, ...] = ()
    gain: RuleGain | None = None


@dataclass(frozen=True, kw_only=True)
class OptionResult:
    """One option of a factor, over all the arms that have it.

    Its lift is against the control's option, on average over the other factors' options.
    """

    option: Option
    units: int
    total: float
    chance_best: float  # that the best arm has it
    weight: float
    retired: bool = False
    lift: float | None = None
    lift_interval: Interval | None = None
    relative_lift: float | None = None
    relative_lift_interval: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class FactorResult:
    """The control's option comes first. The options of a curve are numbers."""

    name: str
    is_curve: bool
    options: tuple[OptionResult, ...]
    best_range: Interval | None = None  # of a curve: holds the best value, with a 90% chance
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Interaction:
    """The lifts of `option` over `against`, at two `settings` of the factor that it depends on."""

    factor: str
    option: Option
    against: Option
    depends_on: str
    settings: tuple[Option, ...]
    lifts: tuple[float, ...]
    relative_lifts: tuple[float, ...] | None = None
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Combination:
    arm: str
    options: dict[str, Option]
    chance_best: float
    text: str


@dataclass(frozen=True, kw_only=True)
class FollowedMetric(MetricResult):
    """`is_diluted` if it compares units that changed to the shipped arm in mid-window."""

    open_units: int
    is_diluted: bool


@dataclass(frozen=True, kw_only=True)
class FollowUp:
    """Slow metrics as they stand since the decision. The last window ends at `until`."""

    taken_at: datetime.datetime
    until: datetime.datetime
    metrics: tuple[FollowedMetric, ...]

    @property
    def is_complete(self) -> bool:
        return not any(metric.open_units for metric in self.metrics)


@dataclass(frozen=True, kw_only=True)
class AlwaysOn:
    """An endless test. Its arms' plain figures are of the last `days_read`, and lifts as of now."""

    leader: str | None = None
    relative_gain: float | None = None  # `saved`, over what an even split would have given
    units: int = 0  # since the start, counted again at each draw
    first_period: int = 1  # that was read
    days_read: float = 0.0
    pace: str = ""  # how fast the arms' worth has been found to change


@dataclass(frozen=True, kw_only=True)
class AccountSummary:
    """`effective_units` unrelated ones would tell as much as those whose windows have closed."""

    attribute: str
    accounts: int
    largest_share: float  # of all units
    likeness: float | None  # the correlation between colleagues' outcomes; None until arms compare
    effective_units: int


@dataclass(frozen=True, kw_only=True)
class Results:
    verdict: Verdict
    arms: tuple[ArmResult, ...]
    metric: MetricSummary | None = None
    days: float = 0.0
    progress: float | None = None
    days_remaining: float | None = None
    cost: float | None = None
    saved: float | None = None  # by moving traffic, against the split that the test began with
    waiting: bool = False  # a stop is held by guardrails
    undecided: bool = False  # time ran out with guardrails open: a person decides
    harms_segment: bool = False  # the verdict's arm does: a person decides
    guardrails: tuple[GuardrailResult, ...] = ()
    secondary: tuple[SecondaryResult, ...] = ()
    segments: tuple[SegmentResult, ...] = ()
    health: tuple[HealthProblem, ...] = ()
    by_day: tuple[DayLifts, ...] = ()
    changes: tuple[LiftChange, ...] = ()
    always_on: AlwaysOn | None = None
    personalisation: Personalisation | None = None
    accounts: AccountSummary | None = None
    factors: tuple[FactorResult, ...] = ()
    interactions: tuple[Interaction, ...] = ()
    best_combination: Combination | None = None
    follow_up: FollowUp | None = None  # no part of a snapshot, which never changes
