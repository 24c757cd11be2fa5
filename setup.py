"""Builds the native libraries with csrc/Makefile. They link neither torch nor Python."""

import os
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


class BuildLibraries(build_ext):
    def run(self) -> None:
        # Relative paths, because make cannot handle a space in the checkout's own path.
        output = Path("." if self.inplace else self.build_lib, "torchgeom_rep", "native")
        output.mkdir(parents=True, exist_ok=True)
        self.spawn(["make", "-C", "csrc", f"-j{os.cpu_count()}", f"OUT={os.path.relpath(output, 'csrc')}"])

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("torchgeom_rep.native.libraries", sources=[])],
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": AnyPythonWheel},
)
