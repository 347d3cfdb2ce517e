from ._kind import Kind

KIND = Kind(
    position=1,
    label="The share of units that do it",
    before_event="Share with",
    after_event="rate",
    file_note="a unit converts if any of its rows does",
    aggregate="CASE WHEN COUNT(*) {only} > 0 THEN 1 ELSE 0 END",
    is_rate=True,
    is_capped=False,
)
