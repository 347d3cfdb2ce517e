"""A one-page shop that tests its buy button. README.md says how to run it."""

import os
import secrets
import sys
from pathlib import Path

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

PRICE = 18
USUAL_BUTTON = {"label": "Buy", "colour": "#374151"}


def product(request: HttpRequest) -> HttpResponse:
    button = request.manyarm.assign("shop-button", default="control")
    context = {
        "assignment": button,
        "button": button.payload or USUAL_BUTTON,
        "price": PRICE,
        "order": secrets.token_hex(8),
        "bought": "bought" in request.GET,
    }
    return render(request, "shop.html", context)


@require_POST
def buy(request: HttpRequest) -> HttpResponse:
    # With the order as its id, a form that is sent twice is one purchase.
    request.manyarm.track("shop_purchase", PRICE, id=request.POST.get("order"))
    return redirect("/?bought")


@require_POST
def new_visitor(request: HttpRequest) -> HttpResponse:
    response = redirect("/")
    response.delete_cookie("manyarm")
    return response


urlpatterns = [path("", product), path("buy", buy), path("new-visitor", new_visitor)]

if __name__ == "__main__":
    settings.configure(
        MANYARM={
            "URL": os.environ.get("MANYARM_URL", "http://127.0.0.1:8000"),
            "KEY": os.environ.get("MANYARM_KEY"),
        },
        MIDDLEWARE=[
            "django.middleware.csrf.CsrfViewMiddleware",
            "manyarm_sdk.django.ManyarmMiddleware",
        ],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "DIRS": [Path(__file__).parent],
            }
        ],
        ROOT_URLCONF=__name__,
        SECRET_KEY=secrets.token_hex(32),
        ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    )
    port = sys.argv[1] if len(sys.argv) > 1 else "8001"
    execute_from_command_line(["shop", "runserver", "--noreload", port])
