"""Hypothesis, made to give the same examples in every run and on any machine."""

from hypothesis import HealthCheck, settings


def seeded(**options):
    return settings(
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **options,
    )
