"""A Django site that builds its addresses from the request, and checks that a form comes from itself."""

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import HttpResponse, HttpResponseRedirect
from django.middleware.csrf import get_token
from django.urls import path

settings.configure(
    DEBUG=True,
    SECRET_KEY="for a spec",
    ROOT_URLCONF=__name__,
    MIDDLEWARE=[
        "django.middleware.gzip.GZipMiddleware",
        "django.middleware.security.SecurityMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
    ],
    CSRF_COOKIE_DOMAIN="localhost",
)


def form(request):
    if request.method == "POST":
        is_own = request.POST["next"] == request.build_absolute_uri("/done")
        return HttpResponseRedirect(request.POST["next"]) if is_own else HttpResponse("Not my address")
    return HttpResponse(
        f'<!doctype html><form method="post" action="{request.build_absolute_uri()}">'
        f'<input type="hidden" name="csrfmiddlewaretoken" value="{get_token(request)}">'
        f'<input type="hidden" name="next" value="{request.build_absolute_uri("/done")}"><button>Save</button></form>'
    )


urlpatterns = [path("", form), path("done", lambda request: HttpResponse("Saved"))]
execute_from_command_line()
