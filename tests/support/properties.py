"""Hypothesis, made to give the same examples in every run and on any machine."""

from unittest import mock

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# It mixes in the constants of the project's modules that happen to be imported, which depends on
# the tests that a worker has had before. No setting turns that off.
mock.patch.object(providers, "_get_local_constants", lambda: providers._local_constants).start()


def seeded(**options):
    return settings(
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **options,
    )
