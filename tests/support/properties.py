"""Settings for property tests: seeded and quick, unless FUZZ=N asks for N times as many, unseeded."""

import os

from hypothesis import HealthCheck, settings

FUZZ = int(os.environ.get("FUZZ", "0"))


def seeded(examples):
    return settings(
        max_examples=examples * (FUZZ or 1),
        derandomize=not FUZZ,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
