"""From a run or a log to what it did."""

TRACERS = ("strace", "bcc")
