"""A sweep over Parzen widths, as a worker computes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from margrave.results.boundary import Hyperplane
from margrave.results.sweep import Picture, SweepStep, SweepSummary
from margrave_server.features.preparation import Preparation
from margrave_server.features.table import ColumnRoles, LabelledTable
from margrave_server.learn.arrays import as_dense
from margrave_server.learn.boundary import picture
from margrave_server.learn.boundary.best_plane import (
    angle_between,
    best_planes,
    down_to_the_margin,
    max_margin_section,
)
from margrave_server.learn.contract import Examples
from margrave_server.learn.parzen.leave_one_out import LeaveOneOut, best_sigma
from margrave_server.learn.parzen.settings import check_sigma
from margrave_server.learn.work import report
from margrave_server.service.boundary import (
    check_plane,
    check_scored_sigma,
    in_input_units,
    kernel_form,
    model_scorer,
    plane_scorer,
    require_two_classes,
    roles_for,
)
from margrave_server.service.model import Model
from margrave_server.service.training_data import prepare


def sweep(
    data: LabelledTable,
    planes: list[Model | Hyperplane],
    given_sigmas: list[float],
    best_hyperplane: bool,
    scale: bool,
    roles: ColumnRoles,
) -> Iterator[SweepStep | SweepSummary]:
    """The first linear model among the planes, if there is one, decides the columns."""
    for sigma in given_sigmas:
        check_sigma(sigma)
        if planes or best_hyperplane:
            check_scored_sigma(sigma)
    for plane in planes:
        check_plane(plane, data)
    linear = [p for p in planes if isinstance(p, Model) and not kernel_form(p)]
    like = linear[0] if linear else None
    roles = roles_for(planes, roles, data)
    preparation, examples = prepare(data, roles, scale=scale, like=like)
    scorers = [
        plane_scorer(plane, preparation, examples)
        if isinstance(plane, Hyperplane)
        else model_scorer(plane, data, scale=scale)
        for plane in planes
    ]
    held_out = LeaveOneOut.of(examples)
    sigmas = np.array(given_sigmas) if given_sigmas else held_out.default_sigmas()
    contest = None
    if best_hyperplane:
        require_two_classes(len(examples.classes))
        max_margin = max_margin_section(examples)
        if not given_sigmas:
            sigmas = down_to_the_margin(sigmas, max_margin.margin)
        contest = best_planes(max_margin, sigmas.tolist())

    steps = held_out.sweep(sigmas)
    for done, step in enumerate(steps):
        if scorers or contest:
            report("scoring hyperplanes", done / len(steps))
        step = replace(step, scores=tuple(scorer.score(step.sigma) for scorer in scorers))
        if contest:
            reference, best = next(contest)
            assert reference.hyperplane
            assert best.hyperplane
            step = replace(
                step,
                max_margin=in_input_units(reference, preparation),
                best=in_input_units(best, preparation),
                angle=angle_between(reference.hyperplane, best.hyperplane),
            )
        yield step

    chosen, drawing = best_sigma(steps), None
    # Planes can share a picture only if they have the same columns in the same order.
    if all(_columns(model.preparation) == _columns(preparation) for model in linear):
        drawing = _picture(preparation, examples, picture.shown_sigmas(sigmas, chosen))
    warnings = chain(preparation.warnings, *(scorer.warnings for scorer in scorers))
    yield SweepSummary(chosen, tuple(dict.fromkeys(warnings)), drawing)


def _columns(preparation: Preparation) -> tuple[object, ...]:
    return preparation.names, preparation.sources.tolist()


def _picture(
    preparation: Preparation, examples: Examples, sigmas: Sequence[float]
) -> Picture | None:
    names, sources, places = preparation.names, preparation.sources, preparation.units.places
    is_numeric = all(feature.kind not in ("category", "text") for feature in preparation.describe())
    if not (is_numeric and preparation.width == len(places) == 2):
        return None
    shown = examples.take(picture.shown_rows(examples))
    rows = as_dense(shown.rows)
    corners = picture.frame(rows)
    return Picture(
        columns=tuple(names[at] if names else f"column {at}" for at in sources),
        places=places,
        classes=examples.classes,
        rows=preparation.units.points_to_input(rows)[:, places],
        labels=shown.labels.astype(np.int32),
        corners=preparation.units.points_to_input(corners)[:, places],
        regions=picture.bayes_regions(examples, corners, sigmas),
    )
