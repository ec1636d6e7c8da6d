"""Django under uvicorn: an async view, behind the usual middleware that needs no tables."""

import asyncio
import secrets

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpRequest, JsonResponse
from django.urls import path

from benchmarks.job import Job
from benchmarks.workloads.services.load import measure_service

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]


async def item(request: HttpRequest, number: int) -> JsonResponse:
    await asyncio.sleep(0.02)
    return JsonResponse({"number": number, "page": request.GET["page"]})


urlpatterns = [path("items/<int:number>", item)]


async def serve(job: Job) -> None:
    settings.configure(
        ROOT_URLCONF=__name__,
        ALLOWED_HOSTS=["localhost"],
        SECRET_KEY=secrets.token_hex(),
        MIDDLEWARE=MIDDLEWARE,
    )
    await measure_service(job, get_asgi_application(), '{"number": 7, "page": "2"}')
