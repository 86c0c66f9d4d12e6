"""The checks on a `ParzenHyperplane` that need no data."""

from margrave.specs import ParzenHyperplane
from margrave_server.learn.parzen.settings import check_sigma


def check(spec: ParzenHyperplane) -> None:
    if spec.sigma is not None:
        check_sigma(spec.sigma)
