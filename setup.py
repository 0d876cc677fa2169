"""What pyproject.toml cannot say: the heap kernel is compiled if it can be, and Python 3.6 can install us."""

import os
import runpy
import sys
import sysconfig

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

try:
    from setuptools.command.bdist_wheel import bdist_wheel
except ImportError:
    from wheel.bdist_wheel import bdist_wheel

KERNEL = os.path.join("gdbext", "heap", "kernel")


class BuildWithKernel(build_py):
    has_kernel = False

    def run(self):
        super().run()
        folder = KERNEL if getattr(self, "editable_mode", False) else os.path.join(self.build_lib, KERNEL)
        library = os.path.join(folder, "libscan.so")
        failure = runpy.run_path(os.path.join(KERNEL, "compiling.py"))["build"](library)
        if failure:
            self.warn(f"the heap kernel was not compiled ({failure}); its slower Python twin will serve")
        self.has_kernel = os.path.exists(library)


class WheelForAnyPython(bdist_wheel):
    """The kernel depends on the processor, but on no Python and no libc."""

    def get_tag(self):
        if not self.get_finalized_command("build_py").has_kernel:
            return "py3", "none", "any"
        return "py3", "none", sysconfig.get_platform().replace("-", "_")


# The newest setuptools for Python 3.6, as on RHEL 8, does not read pyproject.toml.
FOR_OLD_SETUPTOOLS = {
    "name": "gdbext",
    "version": runpy.run_path(os.path.join("gdbext", "__init__.py"))["__version__"],
    "packages": find_packages(include=["gdbext*"]),
    "install_requires": ["pygments<2.15", "tabulate<0.9"],
    "extras_require": {"fleet": ["clustershell>=1.8"]},
    "entry_points": {"console_scripts": ["gdbext = gdbext.cli.main:main"]},
}

setup(
    cmdclass={"build_py": BuildWithKernel, "bdist_wheel": WheelForAnyPython},
    package_data={
        "gdbext.heap.kernel": ["*.c", "*.h"],
        "gdbext.daemons.slurm.common": ["*.json"],
        "gdbext.profiles": ["shipped/*"],
        "gdbext.sentry": ["shipped/*"],
    },
    data_files=[("share/man/man1", ["docs/gdbext.1"])],
    **(FOR_OLD_SETUPTOOLS if sys.version_info < (3, 7) else {}),
)
