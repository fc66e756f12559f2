"""From a matrix to labels and probabilities, for JSON, files and tensors alike."""

from typing import Any, NamedTuple

from app.errors import InputError
from app.serving.loaded_model import LoadedModel
from ensembles.arrays import Floats


class Answer(NamedTuple):
    """Labels or numbers, one a row, and for classes the probabilities as [row, class]."""

    predictions: list[Any]
    probabilities: Floats | None


def predict(
    loaded: LoadedModel, X: Floats, rounds: int | None = None, threshold: float | None = None
) -> Answer:
    check_options(loaded, rounds, threshold)
    return answer_of(loaded, loaded.pipeline.predict(X, rounds), threshold)


def answer_of(loaded: LoadedModel, outputs: Floats, threshold: float | None) -> Answer:
    classes = loaded.schema.classes
    if not classes:
        return Answer(outputs[:, 0].tolist(), None)
    chosen = outputs.argmax(axis=1) if threshold is None else outputs[:, 1] >= threshold
    return Answer([classes[index] for index in chosen.tolist()], outputs)


def answer_fields(loaded: LoadedModel, answer: Answer) -> dict[str, Any]:
    """What the JSON of a prediction and of an explanation begins with."""
    return {
        "model_id": loaded.id,
        "predictions": answer.predictions,
        "classes": loaded.schema.classes,
        "probabilities": answer.probabilities,
    }


def check_options(loaded: LoadedModel, rounds: int | None, threshold: float | None) -> None:
    if rounds is not None and rounds > loaded.model.n_rounds:
        raise InputError(
            f"rounds is {rounds}, but the model has {loaded.model.n_rounds}; ask for no more."
        )
    if threshold is not None and loaded.model.n_classes != 2:
        raise InputError("threshold applies only to a model of two classes; leave it out.")
