from typing import Any

from django.apps import AppConfig, apps
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from experiments.database.sqlite_functions import add_functions


class ExperimentsConfig(AppConfig):
    name = "experiments"

    def ready(self) -> None:
        post_migrate.connect(_create_roles, sender=self)
        connection_created.connect(add_functions)


def _create_roles(app_config: AppConfig, using: str, **signal: Any) -> None:
    from django.contrib.auth.management import create_permissions

    from experiments.access.roles import create_roles

    # This application is first in line, so Django has not made the permissions yet.
    for config in (app_config, apps.get_app_config("auth")):
        create_permissions(config, verbosity=0, using=using)
    create_roles(using)
