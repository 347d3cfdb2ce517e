"""Reports and alerts: build, render, deliver."""
