"""What the experiment's form asks: its labels, help, bounds and choices."""

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q
from django.http import QueryDict

from experiments.admin.forms.durations import Duration
from experiments.admin.forms.fields import Conditions, Items, Key, Number, Text
from experiments.admin.forms.measures import Measure
from experiments.admin.forms.widgets import Checkboxes, Select
from experiments.limits import (
    MAX_EVENT_LENGTH,
    MAX_ID_LENGTH,
    MAX_PERSONALISED_ATTRIBUTES,
    MAX_SEGMENT_ATTRIBUTES,
)
from experiments.metrics.kinds import event_kinds
from experiments.metrics.ready import measure_choices
from experiments.models import ExclusionGroup, Experiment, Metric
from experiments.models.fields import validate_positive
from experiments.models.metrics import MAX_WINDOW_HOURS
from experiments.stats import ALL_METHODS

from .smallest_change import UNITS

NEW_METRIC = "+"
DIRECTIONS = [("higher", "Higher is better"), ("lower", "Lower is better")]


class Questions(forms.Form):
    name = Text(
        "Name",
        required=True,
        max_length=200,
        hint="Such as Checkout button colour",
        error_messages={"required": "Give the experiment a name."},
    )
    hypothesis = Text(
        "Hypothesis", rows=2, hint="If we change this, then that will improve, because…"
    )
    metric = forms.ChoiceField(
        label="Metric",
        widget=Select,
        error_messages={"required": "Choose the metric that decides, or make a new one."},
    )
    event = Text(
        "Event",
        "The name that your application sends when it happens.",
        max_length=MAX_EVENT_LENGTH,
        hint="Such as purchase",
        attrs={"list": "events"},
    )
    kind = Measure(choices=lambda: measure_choices(event_kinds()), required=False)
    direction = forms.ChoiceField(label="Direction", choices=DIRECTIONS, required=False)
    window_hours = Duration(
        "Counts within",
        "From when a unit first gets its arm.",
        stored="hour",
        required=False,
        max_value=MAX_WINDOW_HOURS,
        validators=[validate_positive],
    )
    baseline = Number(
        "Today's level", "The metric as it stands, before any change.", required=False, unit="%"
    )
    daily_units = forms.IntegerField(
        label="Units a day",
        help_text="Usually the visitors who reach what you test.",
        required=False,
        min_value=1,
        max_value=2_000_000_000,
    )
    change = Number("Smallest change worth having", validators=[validate_positive])
    change_unit = forms.ChoiceField(label="Measured in", choices=UNITS)
    method = forms.ChoiceField(
        choices=[(name, method.label) for name, method in ALL_METHODS.items()]
    )

    personalise_by = Items(
        "Personalise by",
        f"Up to {MAX_PERSONALISED_ATTRIBUTES} attributes that your application sends with each "
        "assignment: text, flags or numbers. The data decide which of them matter.",
        hint="device, country",
    )

    secondary_metrics = forms.MultipleChoiceField(
        label="Secondary metrics",
        help_text="Shown beside the results. They decide nothing.",
        required=False,
        widget=Checkboxes,
    )
    segment_by = Items(
        "Segments",
        f"Up to {MAX_SEGMENT_ATTRIBUTES} attributes to break results down by. "
        "Left empty, they are chosen from what your application sends.",
        hint="country, device",
    )

    randomise_by = forms.CharField(
        label="Randomise by account",
        help_text="The attribute that holds a user's company, team or household. Colleagues then "
        "share an arm, and results stay per user. Left empty, each unit is drawn alone.",
        required=False,
        max_length=MAX_ID_LENGTH,
        widget=forms.TextInput({"placeholder": "company"}),
    )
    targeting = Conditions("Targeting", "Conditions on the attributes sent with each request.")
    traffic = Number(
        "Traffic share",
        "The rest get the control and are not counted. Raising it later moves nobody.",
        unit="%",
        min_value=0,
        max_value=100,
    )
    group = forms.ChoiceField(
        label="Exclusion group",
        help_text="No unit enters two experiments of one group.",
        required=False,
    )
    group_share = Number(
        "Share of the group", unit="%", max_value=100, validators=[validate_positive]
    )
    members = Items(
        "Pool members",
        "Only for a fixed set, such as 100 stocks, that is split afresh each period. "
        "Separate them by lines or commas.",
        counts="member",
        rows=2,
    )

    min_days = Duration("Run for at least", stored="day", min_value=0)
    max_days = Duration(
        "And at most", "Such as 8 weeks, or 6 hours.", stored="day", validators=[validate_positive]
    )
    control_share = Number(
        "Protected control share",
        "The control always keeps this much traffic.",
        unit="%",
        min_value=0,
        max_value=95,
    )
    alpha = Number(
        "Accepted risk of a false winner",
        "Also called alpha.",
        unit="%",
        max_value=50,
        validators=[validate_positive],
    )
    cadence = forms.ChoiceField(label="Update weights", choices=Experiment.Cadence.choices)
    required_units = forms.IntegerField(
        label="Units needed in each arm",
        help_text="Leave it empty to have it worked out.",
        required=False,
        min_value=1,
    )
    ask_first = forms.BooleanField(
        label="Ask me before shipping",
        help_text="Otherwise everyone gets the chosen arm as soon as there is a verdict.",
        required=False,
    )

    key = Key("Key in code", "Your application asks for the experiment by this.", max_length=100)
    owner = forms.ChoiceField(label="Owner", widget=Select, required=False)
    tags = Items("Tags", "Separated by commas.", hint="checkout, mobile")
    description = Text("Notes", rows=3)
    learnings = Text("What we learned", rows=3)

    def __init__(self, data: QueryDict | None) -> None:
        super().__init__(data, use_required_attribute=False)
        self.metrics = {metric.key: metric for metric in Metric.objects.all()}
        self._add_parameters()

    def parameters(self) -> dict[str, list[forms.BoundField]]:
        return {
            name: [self[f"{name}.{parameter}"] for parameter in method.parameters]
            for name, method in ALL_METHODS.items()
        }

    def offer_choices(self, owner: str | None) -> None:
        people = User.objects.filter(Q(is_active=True) | Q(username=owner))
        owners = [
            (user.username, user.get_full_name() or user.username)
            for user in people.order_by("username")
        ]
        metrics = [(key, metric.name) for key, metric in self.metrics.items()]
        choices = {
            "metric": [("", "Choose a metric"), *metrics, (NEW_METRIC, "New metric…")],
            "secondary_metrics": metrics,
            "group": [("", "None"), *ExclusionGroup.objects.values_list("key", "name")],
            "owner": [("", "Nobody"), *owners],
        }
        for name, options in choices.items():
            field = self.fields[name]
            assert isinstance(field, forms.ChoiceField)
            field.choices = options

    def _add_parameters(self) -> None:
        for method_name, method in ALL_METHODS.items():
            for name, parameter in method.parameters.items():
                self.fields[f"{method_name}.{name}"] = Number(
                    parameter.label,
                    parameter.help,
                    required=False,
                    min_value=parameter.minimum,
                    max_value=parameter.maximum,
                    hint="" if parameter.default is None else f"{parameter.default:g}",
                )
