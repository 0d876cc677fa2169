"""Why a daemon crashed, why it is stuck, and the report that sums everything up."""
