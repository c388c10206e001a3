"""From a run to what it did."""
