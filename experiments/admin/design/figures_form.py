"""The figures that the planner asks for."""

import math
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone
from django.utils.dates import WEEKDAYS

from experiments.admin.forms.fields import Number, from_percent
from experiments.design.sizing import planning
from experiments.design.sizing.baselines import estimate_baseline
from experiments.metrics.kinds import is_rate
from experiments.models import Experiment
from experiments.models.fields import validate_positive
from experiments.stats.accounts.sizes import USUAL_LIKENESS

from .smallest_change import NEEDS_LEVEL, TOO_LARGE, UNITS, change_as_stored, change_as_typed

LIFTS = [
    (1, "Just worth having"),
    (2, "Twice that"),
    (4, "Four times that"),
    (-1, "A loss of that size"),
]
CHANGES = ("novelty", "half_life", "weekend", "launch_weekday")
ACCOUNT_SHARES = ("largest_account", "likeness")


class FiguresForm(forms.Form):
    baseline = Number("Today's level", min_value=-1e14, max_value=1e14)
    sd = Number(
        "Spread between units",
        "The standard deviation. For revenue it is often 5 to 10 times the level.",
        max_value=1e14,
        validators=[validate_positive],
    )
    daily_units = forms.IntegerField(label="Units a day", min_value=1, max_value=2_000_000_000)
    expected_accounts = forms.IntegerField(
        label="Accounts",
        help_text="All that will reach it while it runs.",
        min_value=2,
        max_value=2_000_000_000,
    )
    largest_account = Number(
        "The largest account has",
        "Its share of all users. Left empty, sizes are as unequal as is usual.",
        unit="%",
        required=False,
        min_value=0,
        max_value=100,
    )
    likeness = Number(
        "Colleagues are alike by",
        "The correlation of their outcomes. Results by account show it.",
        unit="%",
        required=False,
        min_value=0,
        max_value=100,
        hint=f"{100 * USUAL_LIKENESS:g}",
    )
    change = Number("Smallest change worth having", required=False, validators=[validate_positive])
    change_unit = forms.ChoiceField(label="Measured in", choices=UNITS, required=False)
    lift = forms.TypedChoiceField(label="Suppose one arm's gain is", choices=LIFTS, coerce=int)
    novelty = Number(
        "Novelty on its first day",
        "How much higher its metric starts. Negative for a dip.",
        unit="%",
        required=False,
        min_value=-90,
        max_value=1000,
        hint="0",
    )
    half_life = Number(
        "Novelty halves in", unit="days", required=False, min_value=0.1, max_value=365, hint="2"
    )
    weekend = Number(
        "At weekends",
        "How much higher than on other days, or lower.",
        unit="%",
        required=False,
        min_value=-90,
        max_value=300,
        hint="0",
    )
    launch_weekday = forms.TypedChoiceField(
        label="Launched on a", choices=WEEKDAYS.items(), coerce=int, required=False
    )

    def __init__(self, data: QueryDict | None, experiment: Experiment) -> None:
        self.experiment, self.is_rate = experiment, is_rate(experiment.metric)
        self.source = ""
        self.by_the_hour = planning.simulated_steps(experiment) > 1
        self.each, self.spans_a_day = ("an hour", 24) if self.by_the_hour else ("a day", 1)
        known = {} if data else self._known()
        self.asks = not data and None in known.values()
        super().__init__(None if self.asks else data or known, initial=known)
        self.fields["daily_units"].label = f"Units {self.each}"
        if self.is_rate:
            del self.fields["sd"]
            self.fields["baseline"] = Number("Today's level", unit="%", min_value=0, max_value=100)
            units = [UNITS[0], ("absolute", "percentage points")]
            self.fields["change_unit"] = forms.ChoiceField(
                label="Measured in", choices=units, required=False
            )
        if experiment.randomise_by:  # nothing is played, so no gain is asked for
            self.fields["lift"].required = False
        else:
            for name in ("expected_accounts", *ACCOUNT_SHARES):
                del self.fields[name]
        if experiment.factors:
            self.fields["lift"].label = "Suppose each factor's best option gains"
        if experiment.status != Experiment.Status.DRAFT:
            del self.fields["change"], self.fields["change_unit"]

    def clean(self) -> None:
        """The form's experiment takes on the smallest change that is tried, without being saved."""
        values = self.cleaned_data
        if self.errors or values.get("change") is None:
            return
        unit, level = values["change_unit"], values["baseline"]
        difference = change_as_stored(values["change"], unit, level, self.is_rate)
        if not difference:
            self.add_error("baseline", NEEDS_LEVEL)
        elif self.is_rate and difference >= 1:
            self.add_error("change", TOO_LARGE)
        elif not math.isclose(difference, self.experiment.practical_difference):
            self.experiment.practical_difference = difference

    def definition(self) -> dict[str, Any]:
        """What the form shows of the experiment itself. The rest is only supposed."""
        figures = self.figures()
        return {
            "baseline": figures.baseline,
            "spread": None if self.is_rate else figures.sd,
            "daily_units": figures.daily_units,
            "practical_difference": self.experiment.practical_difference,
        } | self._of_accounts()

    def _of_accounts(self) -> dict[str, Any]:
        if not self.experiment.randomise_by:
            return {}
        values = self.cleaned_data
        shares = {name: values[name] and from_percent(values[name]) for name in ACCOUNT_SHARES}
        return {"expected_accounts": values["expected_accounts"], **shares}

    def figures(self) -> planning.Figures:
        values = self.cleaned_data
        daily_units = values["daily_units"] * self.spans_a_day
        accounts = None
        if given := self._of_accounts():
            count, largest, likeness = given.values()
            likeness = USUAL_LIKENESS if likeness is None else likeness
            accounts = planning.AccountFigures(count, largest, likeness)
        if not self.is_rate:
            return planning.Figures(values["baseline"], values["sd"], daily_units, accounts)
        rate = from_percent(values["baseline"])
        sd = planning.rate_sd(rate, self.experiment.practical_difference)
        return planning.Figures(rate, sd, daily_units, accounts)

    def supposed(self) -> planning.Supposed:
        values = self.cleaned_data
        return planning.Supposed(
            lift=values["lift"] or planning.Supposed.lift,
            novelty=from_percent(values["novelty"] or 0),
            half_life=values["half_life"] or planning.Supposed.half_life,
            weekend=from_percent(values["weekend"] or 0),
            launch_weekday=values["launch_weekday"] or 0,
        )

    @property
    def basics(self) -> list[forms.BoundField]:
        apart = (*CHANGES, "lift") if self.experiment.randomise_by else CHANGES
        return [field for field in self if field.name not in apart]

    @property
    def changes(self) -> list[forms.BoundField]:
        return [self[name] for name in CHANGES]

    @property
    def has_changes(self) -> bool:
        return any(self[name].value() for name in ("novelty", "half_life", "weekend"))

    def _known(self) -> dict[str, Any]:
        """The experiment's own figures, and history's where it has none."""
        experiment = self.experiment
        known: dict[str, Any] = {
            "baseline": experiment.baseline,
            "daily_units": experiment.daily_units,
            "lift": 1,
        }
        if experiment.is_pool:
            periods = planning.UPDATES_A_DAY[experiment.cadence]
            known["daily_units"] = periods * len(experiment.members)
        if not self.is_rate:
            known["sd"] = experiment.spread
        if None in known.values() and (
            past := estimate_baseline(experiment.metric, timezone.now())
        ):
            found = {"baseline": past.mean, "sd": past.sd or None, "daily_units": past.daily_units}
            for name, value in found.items():
                if known.get(name, 0) is None and value is not None:
                    known[name] = value if name == "daily_units" else float(f"{value:.3g}")
                    self.source = past.source
        if known["daily_units"]:
            known["daily_units"] = math.ceil(known["daily_units"] / self.spans_a_day)
        if self.is_rate and known["baseline"] is not None:
            known["baseline"] *= 100
        if experiment.randomise_by:
            known["expected_accounts"] = experiment.expected_accounts
            shares = {name: getattr(experiment, name) for name in ACCOUNT_SHARES}
            known |= {name: 100 * share for name, share in shares.items() if share is not None}
        known["change"], known["change_unit"] = change_as_typed(
            experiment.practical_difference, experiment.baseline, self.is_rate
        )
        return known
