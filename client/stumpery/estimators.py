"""A fitted model in memory as a file that the service imports. No pickle is made."""

from pathlib import Path
from typing import Any


def write_model(model: Any, folder: Path) -> tuple[Path, dict[str, Any]]:
    """The file, and the fields of the import that the file itself would lose."""
    library = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if library & {"lightgbm", "xgboost"}:
        return _write_booster(model, folder, "lightgbm" in library)
    if "sklearn" not in library:
        raise TypeError(
            f"A {type(model).__name__} cannot be imported; give a model's file, or a fitted model "
            "of scikit-learn, LightGBM, XGBoost or ensembles."
        )
    try:
        import ensembles  # heavy, and absent where the client is installed alone
    except ImportError as error:
        raise ImportError(
            "Converting a scikit-learn model needs the whole stumpery package, not only its client."
        ) from error
    path = folder / "model.stumpery"
    ensembles.save(model if "ensembles" in library else ensembles.from_sklearn(model), path)
    return path, {}


def _write_booster(model: Any, folder: Path, is_lightgbm: bool) -> tuple[Path, dict[str, Any]]:
    marker = None if is_lightgbm else getattr(model, "missing", None)
    if marker is not None and marker == marker:
        raise ValueError(
            f"The model takes {marker} for a missing value, which its file does not keep; import "
            "its file, and send such cells as missing."
        )
    path = folder / ("model.txt" if is_lightgbm else "model.ubj")
    getattr(model, "booster_", model).save_model(path)
    classes = getattr(model, "classes_", None)
    return path, {} if classes is None else {"classes": classes.tolist()}
