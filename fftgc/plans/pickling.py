"""Pickles name ``restore`` by this module's path, so the name can never move."""

from fftgc.plans.plan import restore

__all__ = ["restore"]
