from ._kind import Kind

KIND = Kind(
    position=2,
    label="The total of its values, such as revenue",
    before_event="Total of",
    after_event="total",
    file_note="a unit's outcome is the sum of its rows",
    aggregate="COALESCE(SUM(o.value) {only}, 0)",
    needs_value=True,
)
