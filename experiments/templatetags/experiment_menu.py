"""The actions that this person may take on this experiment now."""

from django import template

from experiments.admin.design.actions import menu

register = template.Library()
register.simple_tag(menu, name="experiment_actions")
