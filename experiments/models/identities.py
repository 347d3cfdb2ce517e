from django.conf import settings
from django.db import models


class Identity(models.Model):
    """Who a user is at a single sign-on provider. Unlike an email address, it is never reused."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identities")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_once")]

    def __str__(self) -> str:
        return f"Identity {self.pk}"


class PasswordRequest(models.Model):
    """When a user's "forgot my password" last sent a link."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    requested_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Password request {self.pk}"
