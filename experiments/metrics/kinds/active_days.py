from ._kind import Kind

KIND = Kind(
    position=7,
    label="The number of days on which it happens",
    before_event="Days with",
    after_event="days",
    aggregate="COUNT(DISTINCT {day}) {only}",
    window_hours=7 * 24,
    is_capped=False,
)
