from ._kind import Kind

KIND = Kind(
    position=3,
    label="How many times it happens",
    before_event="Count of",
    after_event="count",
    file_note="a unit's outcome is the number of its rows that are not zero or empty",
    aggregate="COUNT(*) {only}",
)
