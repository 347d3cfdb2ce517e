from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", include("manyarm.operations.views")),
    path("", include("experiments.api.urls")),
    path("", include("experiments.admin.access.accounts")),
    path("", include("experiments.admin.routes")),
    path("admin/", admin.site.urls),
    path("", RedirectView.as_view(pattern_name="admin:index")),
]
