from django.apps import AppConfig
from django.db.backends.signals import connection_created

from manyarm.operations import presence


class ManyarmConfig(AppConfig):
    name = "manyarm"

    def ready(self) -> None:
        connection_created.connect(presence.announce)
