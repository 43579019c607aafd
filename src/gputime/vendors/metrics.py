"""What any stored metric means."""

from gputime.vendors.amd import metrics as amd
from gputime.vendors.formulas import Metric
from gputime.vendors.nvidia import metrics as nvidia


def metric(name: str) -> Metric:
    """Its formula may be another chip's."""
    return amd.described(name) or nvidia.metric(name)
