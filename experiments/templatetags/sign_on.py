from django import template
from django.conf import settings

register = template.Library()


@register.simple_tag
def sign_on_is_set_up() -> bool:
    return bool(settings.MANYARM_OIDC_ISSUER)
