"""A method's parameters as JSON: checked, built into a method, and written back.

The types and ranges come from the methods' own fields. A few differ in JSON: a member is
`{"algorithm", "params"}`, `class_weight` names classes by label, and `cv` is always a count.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from ensembles.errors import ParameterError
from ensembles.methods import ALGORITHMS
from ensembles.methods.base import Method

MAX_NESTING = 4
MAX_MEMBERS = 100
ONE_MEMBER = ("estimator", "final_estimator")
MEMBERS = (*ONE_MEMBER, "estimators")

_STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
NAMES = {cls: name for name, tasks in ALGORITHMS.items() for cls in tasks.values()}

Labels = Sequence[Any] | None


class MemberSpec(BaseModel):
    """A member of an ensemble: any algorithm, with its parameters."""

    model_config = _STRICT
    algorithm: str = Field(json_schema_extra={"enum": list(ALGORITHMS)})
    params: dict[str, Any] = Field(default={}, description="As for that algorithm alone.")


_JSON_TYPES: dict[str, Any] = {
    **dict.fromkeys(ONE_MEMBER, MemberSpec | None),
    "estimators": Annotated[list[MemberSpec], Field(min_length=1, max_length=MAX_MEMBERS)] | None,
    "cv": Annotated[int, Field(ge=2, le=100)],
    "class_weight": Literal["balanced"] | dict[Any, Annotated[float, Field(ge=0)]] | None,
}


def build(algorithm: str, task: str, params: Mapping[str, Any], classes: Labels = None) -> Method:
    """The method that `params` describe, or a `ParameterError` that names the one at fault.

    Without `classes`, the labels in `class_weight` are the class indices.
    """
    return _build(algorithm, task, params, classes, path=())


def dump(method: Method, classes: Labels = None) -> dict[str, Any]:
    """Every parameter of a method, in the form that `build` takes."""
    values = {field.name: getattr(method, field.name) for field in fields(method)}
    inner = member_classes(type(method), classes)
    if isinstance(weights := values.get("class_weight"), dict):
        labels = {index: index if classes is None else classes[index] for index in weights}
        values["class_weight"] = {_spell(labels[index]): weights[index] for index in weights}
    for name in ONE_MEMBER:
        if values.get(name) is not None:
            values[name] = _dump_member(values[name], inner)
    if values.get("estimators") is not None:
        values["estimators"] = [_dump_member(one, inner) for _, one in values["estimators"]]
    return values


@cache
def schema(algorithm: str) -> type[BaseModel]:
    """An algorithm's parameters over all its tasks, for the OpenAPI document."""
    models = {task: _model(cls) for task, cls in ALGORITHMS[algorithm].items()}
    merged: dict[str, Any] = {}
    for name in dict.fromkeys(name for model in models.values() for name in model.model_fields):
        found = {t: m.model_fields[name] for t, m in models.items() if name in m.model_fields}
        text = " ".join(dict.fromkeys(field.description or "" for field in found.values()))
        if len(found) < len(models):
            text += f" For {next(iter(found))} only."
        # Swagger UI sends the defaults that it shows, so they must suit every task.
        defaults = [field.default for field in found.values()]
        shared = defaults.count(defaults[0]) == len(models)
        default: Any = {"default": defaults[0]} if shared else {"default_factory": lambda: None}
        kind = reduce(or_, (field.rebuild_annotation() for field in found.values()))
        merged[name] = kind, Field(description=text, **default)
    title = algorithm.title().replace("_", "") + "Params"
    return create_model(title, __config__=_STRICT, **merged)


def total_rounds(method: Method) -> int:
    """The rounds that the parameters ask for, multiplied through nested members."""
    n_rounds = getattr(method, "n_estimators", None) or getattr(method, "n_columns", None) or 1
    return n_rounds * max(1, sum(map(total_rounds, method.submethods())))


def check(cls: type[Method], params: Mapping[str, Any], classes: Labels = None) -> dict[str, Any]:
    """All the values of a method's fields, with members still as `MemberSpec`."""
    model = _model(cls)
    for name in params:
        if name not in model.model_fields:
            hint = _hint(name, model.model_fields)
            raise ParameterError(f"{_short(name)} is not a parameter of {_title(cls)}; {hint}")
    try:
        values = dict(model.model_validate(dict(params)).__dict__)
    except ValidationError as error:
        raise ParameterError(_describe_fault(error, params)) from None
    if isinstance(weights := values.get("class_weight"), dict):
        values["class_weight"] = _by_index(weights, classes)
    return values


def member_classes(cls: type[Method], classes: Labels) -> Labels:
    """The labels that a method's members see: those of output codes learn bits."""
    return (0, 1) if NAMES[cls] == "output_codes" else classes


def _build(
    algorithm: str, task: str, params: Mapping[str, Any], classes: Labels, path: tuple[str, ...]
) -> Method:
    try:
        if len(path) > MAX_NESTING:
            raise ParameterError(f"Members may be nested {MAX_NESTING} deep; use fewer levels.")
        cls = _method_class(algorithm, task)
        values = check(cls, params, classes)
    except ParameterError as error:
        raise ParameterError(f"In {'.'.join(path)}: {error}") if path else error from None

    def build_member(member: MemberSpec, step: str) -> Method:
        seeded = {"random_state": values["random_state"]} | member.params
        return _build(member.algorithm, task, seeded, member_classes(cls, classes), (*path, step))

    for name in ONE_MEMBER:
        if values.get(name) is not None:
            values[name] = build_member(values[name], name)
    if values.get("estimators") is not None:
        values["estimators"] = [
            (member.algorithm, build_member(member, f"estimators[{index}]"))
            for index, member in enumerate(values["estimators"])
        ]
    return cls(**values)


def _method_class(algorithm: str, task: str) -> type[Method]:
    if algorithm not in ALGORITHMS:
        hint = _hint(algorithm, ALGORITHMS)
        raise ParameterError(f"{_short(algorithm)} is not an algorithm; {hint}")
    if task not in ALGORITHMS[algorithm]:
        able = ", ".join(name for name, tasks in ALGORITHMS.items() if task in tasks)
        raise ParameterError(f"The algorithm {algorithm} does not do {task}; use one of {able}.")
    return ALGORITHMS[algorithm][task]


@cache
def _model(cls: type[Method]) -> type[BaseModel]:
    hints = get_type_hints(cls, include_extras=True)
    declared: dict[str, Any] = {}
    for field in fields(cls):
        kind = hints[field.name]
        if field.name in _JSON_TYPES:
            kind = Annotated[(_JSON_TYPES[field.name], *getattr(kind, "__metadata__", [None]))]
        declared[field.name] = kind, field.default
    return create_model(cls.__name__, __config__=_STRICT, **declared)


def _title(cls: type[Method]) -> str:
    task = next(task for task, one in ALGORITHMS[NAMES[cls]].items() if one is cls)
    return f"{NAMES[cls]} for {task}"


def _dump_member(member: Method, classes: Labels) -> dict[str, Any]:
    return {"algorithm": NAMES[type(member)], "params": dump(member, classes)}


def _describe_fault(error: ValidationError, params: Mapping[str, Any]) -> str:
    """One sentence on the first bad parameter, with each form that it may take."""
    problems = error.errors()
    name = str(problems[0]["loc"][0])
    if name in MEMBERS:
        one = '{"algorithm": name, "params": {...}}'
        wanted = f"it should be {one if name in ONE_MEMBER else f'1 to {MAX_MEMBERS} of {one}'}"
    else:
        relevant = [problem for problem in problems if problem["loc"][0] == name]
        # Where the value has the type of one form, the other forms are irrelevant.
        close = [problem for problem in relevant if not problem["type"].endswith("_type")]
        forms = dict.fromkeys(problem["msg"] for problem in close or relevant)
        wanted = ", or ".join(form.removeprefix("Input should be ") for form in forms)
        wanted = f"it should be {wanted}"
    return f"{name} cannot be {_short(params[name])}: {wanted}."


def _by_index(weights: Mapping[Any, float], classes: Labels) -> dict[int, float]:
    """Weights by class index. JSON keys are text, so "1" may name the label 1 or 1.0."""
    if classes is None:
        indices = [int(key) for key in weights if re.fullmatch(r"[0-9]{1,5}", str(key))]
        classes = range(max(indices, default=0) + 1)
    places: dict[Any, int] = {}
    for reading in (_as_float, str, _spell):  # where two spellings clash, the later one wins
        places |= {reading(label): index for index, label in enumerate(classes)}
    places |= {label: index for index, label in enumerate(classes)}
    for key in weights:
        if key not in places:
            hint = _hint(key, map(_spell, classes))
            raise ParameterError(f"class_weight names {_short(key)}, which is not a class; {hint}")
    return {places[key]: weight for key, weight in weights.items()}


def _spell(label: Any) -> str:
    if isinstance(label, bool):
        return str(label).lower()
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _as_float(label: Any) -> str:
    return f"{label}.0" if isinstance(label, int) else str(label)


def _hint(name: Any, known: Iterable[str]) -> str:
    choices = list(known)
    if close := get_close_matches(str(name)[:100], choices, n=1, cutoff=0.75):
        return f"did you mean {close[0]!r}?"
    return f"use one of {', '.join(choices[:30])}."


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
