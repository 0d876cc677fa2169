"""How much heap a queue of a given size may use."""

from typing import NamedTuple, Optional


class Budget(NamedTuple):
    """An idle 23.9 schedd uses about 1.2 MB, 1.2 kB a job and 14 kB a cluster. Real sites' ads are larger."""

    base_bytes: int = 32000000
    job_bytes: int = 32000
    cluster_bytes: int = 64000

    def total(self, jobs: int, clusters: Optional[int]) -> int:
        """With the clusters unknown, each job may have its own."""
        jobs = max(jobs, 0)
        clusters = jobs if clusters is None else clusters
        return self.base_bytes + jobs * self.job_bytes + clusters * self.cluster_bytes
