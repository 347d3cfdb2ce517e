from django.db import models
from django.utils import timezone


class ApiKey(models.Model):
    """Only a hash is stored. A key is 192 random bits, so a fast hash is enough."""

    class Scope(models.TextChoices):
        CLIENT = "client", "Client: public; assigns and records"
        SERVER = "server", "Server: also evaluates locally"
        ADMIN = "admin", "Admin: everything"

    name = models.CharField(max_length=200)
    scope = models.CharField(max_length=10, choices=Scope, default=Scope.CLIENT)
    prefix = models.CharField(max_length=20, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    origins = models.JSONField(
        default=list,
        blank=True,
        help_text="The sites whose pages may use this client key. Empty allows any site.",
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["-created_at"]
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name
