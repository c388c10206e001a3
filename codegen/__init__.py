"""From a profile to map contents and classic BPF. Pure functions."""
