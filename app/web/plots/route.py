"""GET /models/{ref}/plots/{kind}."""

from typing import Annotated, Literal, TypeAlias

from fastapi import APIRouter, Path, Query, Request, Response

from app.api.deps import LoadedModelDep, ServicesDep
from app.web.plots.request import PlotOptions, PlotRequest
from ensembles.imports import import_lock

router = APIRouter(tags=["Rounds"])

Kind: TypeAlias = Literal[
    "rounds",
    "boundary",
    "tree",
    "importance",
    "margins",
    "confusion",
    "roc",
    "calibration",
    "dependence",
]

# PNG first: Swagger UI asks for the first type, and shows an SVG as its source.
_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
_PICTURE = {"schema": {"type": "string", "format": "binary"}}
_HEADERS = {
    "Vary": "Accept",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
}


@router.get(
    "/models/{ref}/plots/{kind}",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), _PICTURE)}},
)
async def get_plot(
    loaded: LoadedModelDep,
    kind: Annotated[Kind, Path(openapi_examples={"rounds": {"value": "rounds"}})],
    options: Annotated[PlotOptions, Query()],
    services: ServicesDep,
    request: Request,
) -> Response:
    """A picture. `margins`, `confusion` and `roc` are for classes only."""
    accept = request.headers.get("accept", "")
    file_format = options.format or ("png" if accept.startswith("image/png") else "svg")
    picture = await services.analyse(
        _draw, kind, PlotRequest(loaded, options, services), file_format
    )
    return Response(picture, media_type=_MEDIA_TYPES[file_format], headers=_HEADERS)


def _draw(kind: Kind, plot: PlotRequest, file_format: str) -> bytes:
    # matplotlib is slow to import and large, and many servers never draw.
    with import_lock:
        from app.web.plots import boundary, canvas, features, quality, rounds, tree

    plots = {
        "rounds": rounds.plot_rounds,
        "boundary": boundary.plot_boundary,
        "tree": tree.plot_tree,
        "importance": features.plot_importance,
        "dependence": features.plot_dependence,
        "margins": quality.plot_margins,
        "confusion": quality.plot_confusion,
        "roc": quality.plot_roc,
        "calibration": quality.plot_calibration,
    }
    return canvas.render(plots[kind](plot), file_format)
