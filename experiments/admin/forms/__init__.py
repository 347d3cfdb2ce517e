"""What forms share: fields, widgets, refusals and clashing edits."""
