"""The oracle of missed code: real runs, held against what analysis says can run in each phase."""
