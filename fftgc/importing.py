"""Waits for the program to import a package, without importing it."""

import importlib.util
import logging
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def import_after(package: str, module: str) -> None:
    """Import ``module`` as soon as ``package`` has been, which may be now.

    A failure must not break either import, so it is only logged.
    """
    follower = _Follower(package, module)
    if package in sys.modules:
        follower.follow()
    else:
        sys.meta_path.insert(0, follower)


class _Follower:
    """Has the other finders find the package, and adds a step to its loader.

    It stays among the finders, since taking it out could make another thread's import skip one.
    """

    def __init__(self, package: str, module: str) -> None:
        self.package, self.module, self.is_asking = package, module, False

    def follow(self) -> None:
        try:
            importlib.import_module(self.module)
        except Exception:
            logging.getLogger("fftgc").info(
                "%s does not suit this %s", self.module, self.package, exc_info=True
            )

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.package or self.is_asking:
            return None
        try:
            self.is_asking = True  # Python holds its import lock meanwhile
            spec = importlib.util.find_spec(name)
        finally:
            self.is_asking = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_follow(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # a loader may serve other modules too
                    self.follow()

            loader.exec_module = execute_and_follow
        return spec
