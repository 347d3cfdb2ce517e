"""Defining an experiment, planning it, and moving it through its life."""
