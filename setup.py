"""Adds the compiled parts to the build. Everything else is in setup.cfg."""

import runpy
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

HERE = Path(__file__).resolve().parent
native = runpy.run_path(str(HERE / "build_native.py"))


class BuildWithNative(build_py):
    def run(self) -> None:
        super().run()
        package = HERE if self.editable_mode else Path(self.build_lib, "syslace")
        try:
            native["build"](package / "runtime" / "native")
        except native["BuildError"] as error:
            raise SystemExit(f"error: {error}") from None


class PlatformWheel(bdist_wheel):
    """The compiled parts are programs, so one wheel serves every Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_py": BuildWithNative, "bdist_wheel": PlatformWheel},
    distclass=NativeDistribution,
)
