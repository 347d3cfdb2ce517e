from django.db import models


class Installation(models.Model):
    """What is true of this installation as a whole. There is one row at most."""

    demo_added_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "This installation"
