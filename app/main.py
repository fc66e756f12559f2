"""The application: `uvicorn app.main:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import to_thread
from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from app import __version__
from app.api import (
    aliases,
    analysis,
    compare,
    datasets,
    evaluate,
    explain,
    labels,
    models,
    monitor,
    predict,
    previews,
    probes,
    rounds,
    train,
    transfer,
    v2,
)
from app.api.deps import refuse_unknown_parameters
from app.api.direct_path import DirectPath
from app.api.fast_path import FastPath
from app.api.metrics import RowCounter
from app.api.middleware import RequestMiddleware
from app.api.openapi import DESCRIPTION, complete_openapi
from app.api.problems import HANDLERS
from app.api.protocol import DIRECT_PATH
from app.logs import configure_logs
from app.services import Services
from app.settings import Settings
from app.web import page
from app.web.plots import route as plots

ROUTERS = [
    train.router,
    predict.router,
    datasets.router,
    previews.router,
    models.router,
    rounds.router,
    plots.router,
    explain.router,
    evaluate.router,
    compare.router,
    analysis.router,
    aliases.router,
    transfer.router,
    v2.router,
    monitor.router,
    labels.router,  # its examples need the row that an example of V2 sends through the alias
    probes.router,
]


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
        configure_logs(settings.log_level)
        services = Services(settings, observers=[RowCounter()])
        try:
            yield {
                "services": services,
                DIRECT_PATH: DirectPath(services),
            }  # in the state of every request
        finally:
            # In a thread, so that requests which were cut off can still say so.
            await to_thread.run_sync(services.close)

    app = FastAPIOffline(
        title="Stumpery",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        strict_content_type=False,  # the middleware refuses cross-site requests
        # Its checks would slow every prediction, and its logs may quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers=HANDLERS,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    for router in ROUTERS:
        app.include_router(router, dependencies=[Depends(refuse_unknown_parameters)])
    app.include_router(page.router)  # a link to it may carry any parameters
    app.add_middleware(RequestMiddleware, settings=settings)
    complete_openapi(app)
    _build_openapi_off_the_loop(app)
    return app


def _build_openapi_off_the_loop(app: FastAPI) -> None:
    """FastAPI builds the document in its first request, which would stall all others."""
    route = next(
        one for one in app.routes if isinstance(one, Route) and one.path == app.openapi_url
    )
    answer = route.app

    async def build_and_answer(scope: Scope, receive: Receive, send: Send) -> None:
        await to_thread.run_sync(app.openapi)
        await answer(scope, receive, send)

    route.app = build_and_answer


_settings = Settings()
app = FastPath(create_app(_settings), _settings)
