"""From a profile to map contents, classic BPF and the export formats. Pure functions."""
