"""The three roles, each a group of Django's model permissions."""

from dataclasses import dataclass

from django.contrib.auth.models import Group, Permission, User
from django.db.models import Q, QuerySet

_PRODUCT = Q(content_type__app_label="experiments")
_PEOPLE = Q(content_type__app_label="auth", content_type__model="user")


@dataclass(frozen=True)
class Role:
    name: str
    summary: str
    permissions: Q


VIEWER = Role(
    "Viewer",
    "Reads experiments and results, and changes nothing.",
    _PRODUCT & Q(codename__startswith="view_") & ~Q(codename__in=["view_apikey", "view_source"]),
)
PRODUCT_MANAGER = Role(
    "Product manager",
    "Creates, runs and ships experiments, with their metrics, reports and client keys.",
    _PRODUCT
    & ~Q(codename__in=["change_apikey", "delete_apikey", "allow_private_channel"])
    & ~Q(codename__in=["add_source", "change_source", "delete_source"]),
)
ADMINISTRATOR = Role(
    "Administrator", "Also manages people, sources and every API key.", _PRODUCT | _PEOPLE
)
ROLES = {role.name: role for role in (VIEWER, PRODUCT_MANAGER, ADMINISTRATOR)}


def create_roles(using: str = "default") -> None:
    """Runs after every migration, so that a new model is covered with no list to keep."""
    for role in ROLES.values():
        group, _ = Group.objects.using(using).get_or_create(name=role.name)
        group.permissions.set(Permission.objects.using(using).filter(role.permissions))


def role_of(user: User) -> Role | None:
    if user.is_superuser:
        return ADMINISTRATOR
    names = {group.name for group in user.groups.all()}
    return next((role for role in reversed(ROLES.values()) if role.name in names), None)


def give_role(user: User, role: Role) -> None:
    user.is_staff = True
    user.is_superuser &= role is ADMINISTRATOR
    user.save()
    user.groups.remove(*Group.objects.filter(name__in=ROLES))
    user.groups.add(Group.objects.get(name=role.name))


def administrators() -> QuerySet[User]:
    in_role = Q(is_superuser=True) | Q(groups__name=ADMINISTRATOR.name)
    return User.objects.filter(in_role, is_active=True, is_staff=True)
