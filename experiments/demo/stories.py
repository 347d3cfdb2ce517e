"""The demo's made-up experiments, and how their made-up visitors truly behave."""

from dataclasses import dataclass, field
from typing import Any

NOVELTY_HALF_LIFE = 1.5
# Each metric's key is also its event's name.
METRICS: tuple[dict[str, Any], ...] = (
    {"key": "demo-signup", "name": "Sign-ups (demo)", "kind": "conversion"},
    {"key": "demo-purchase", "name": "Purchases (demo)", "kind": "conversion"},
    {"key": "demo-revenue", "name": "Revenue (demo)", "kind": "sum"},
    {
        "key": "demo-complaint",
        "name": "Complaints (demo)",
        "kind": "conversion",
        "higher_is_better": False,
    },
)


@dataclass(frozen=True)
class Story:
    """`rates` gives, for each event, the chance that a unit in each arm sends it.

    A story whose options have factors lists no arms, and has a rate for each combination.
    At launch the treatments' chances are higher by the share `novelty`, which then wears off.
    Units on phones have `phone_rates`, if there are any.
    """

    key: str
    name: str
    hypothesis: str
    arms: tuple[str, ...]
    rates: dict[str, tuple[float, ...]]
    practical_difference: float
    units_a_day: int
    days: int
    options: dict[str, Any] = field(default_factory=dict)
    novelty: float = 0.0
    turn: tuple[int, tuple[float, ...]] | None = None  # a day, and the arms' chances from then on
    phone_rates: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def chance(self, event: str, arm: int, day: float, device: str) -> float:
        novelty = self.novelty * 0.5 ** (day / NOVELTY_HALF_LIFE) if arm else 0
        rates = self.rates | self.phone_rates if device == "phone" else self.rates
        chances = self.turn[1] if self.turn and day >= self.turn[0] else rates[event]
        return chances[arm % len(chances)] * (1 + novelty)  # someone may have added an arm


STORIES = (
    Story(
        "demo-free-shipping",
        "Free shipping threshold",
        "A lower threshold brings enough extra orders to raise revenue.",
        ("Over 75", "Over 50", "Over 100"),
        {"demo-revenue": (0.10, 0.15, 0.08)},
        practical_difference=0.6,
        units_a_day=700,
        days=16,
    ),
    Story(
        "demo-checkout-button",
        "Checkout button",
        "A button that stands out gets more people through checkout.",
        ("Grey", "Blue", "Orange"),
        {"demo-purchase": (0.10, 0.16, 0.105)},
        practical_difference=0.02,
        units_a_day=900,
        days=14,
        options={"method": "prove", "ask_first": True, "tags": ["checkout"]},
    ),
    Story(
        "demo-spin-to-win",
        "Spin-to-win wheel",
        "A prize wheel wins more sign-ups than the plain form, and not only while it is new.",
        ("Plain form", "Prize wheel"),
        {"demo-signup": (0.20, 0.17)},
        practical_difference=0.02,
        units_a_day=1000,
        days=14,
        options={"method": "prove", "tags": ["growth"]},
        novelty=1.2,
    ),
    Story(
        "demo-signup-prompt",
        "Sign-up prompt",
        "Asking sooner wins more sign-ups without annoying people.",
        ("In the footer", "Banner", "Pop-up"),
        {"demo-signup": (0.080, 0.084, 0.11), "demo-complaint": (0.02, 0.02, 0.07)},
        practical_difference=0.01,
        units_a_day=800,
        days=5,
        options={"guardrails": [{"metric": "demo-complaint", "tolerance": 0.015}]},
    ),
    Story(
        "demo-headline",
        "Home page headline",
        "A headline about saving time wins more sign-ups than one about price.",
        ("Plans from 9 a month", "Get your evenings back", "Set up in minutes", "Try it free"),
        {"demo-signup": (0.060, 0.082, 0.066, 0.050)},
        practical_difference=0.005,
        units_a_day=900,
        days=6,
        options={"tags": ["growth"]},
    ),
    Story(
        "demo-newsletter",
        "Newsletter invitation",
        "The wording and the moment both matter: too soon annoys, and too late misses people.",
        (),
        {
            "demo-signup": tuple(
                wording * moment
                for wording in (0.20, 0.27)
                for moment in (1, 1.3, 1.5, 1.55, 1.4, 1.15, 0.85)
            )
        },
        practical_difference=0.02,
        units_a_day=1000,
        days=8,
        options={
            "factors": {
                "wording": ["Join our newsletter", "Get 10% off"],
                "seconds": [0, 10, 20, 30, 40, 50, 60],
            },
            "tags": ["growth"],
        },
    ),
    Story(
        "demo-product-page",
        "Product page layout",
        "A compact layout sells more on phones, though perhaps not on larger screens.",
        ("Classic", "Compact"),
        {"demo-purchase": (0.22, 0.12)},
        practical_difference=0.02,
        units_a_day=900,
        days=14,
        options={"personalise_by": ["device", "country"], "ask_first": True},
        phone_rates={"demo-purchase": (0.09, 0.17)},
    ),
    Story(
        "demo-carousel",
        "Home page carousel",
        "What sells changes with the weather, so the first slide should follow it.",
        ("New arrivals", "Sun hats", "Umbrellas"),
        {"demo-purchase": (0.12, 0.22, 0.08)},
        practical_difference=0.01,
        units_a_day=700,
        days=12,
        options={"method": "always_on"},
        turn=(7, (0.12, 0.03, 0.24)),
    ),
    Story(
        "demo-plan-order",
        "Order of plans",
        "Showing the yearly plan first gets more purchases.",
        ("Monthly first", "Yearly first"),
        {"demo-purchase": (0.10, 0.11)},
        practical_difference=0.01,
        units_a_day=1500,
        days=0,
        options={"baseline": 0.10},
    ),
)
