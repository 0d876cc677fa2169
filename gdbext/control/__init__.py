"""Running a daemon under breakpoints, safely."""
