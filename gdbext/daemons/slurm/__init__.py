"""Slurm's daemons, from release 2.2 onwards."""

from gdbext.daemons.slurm.ctld.daemon import Slurm

__all__ = ["DAEMONS", "Slurm"]

DAEMONS = (Slurm,)
