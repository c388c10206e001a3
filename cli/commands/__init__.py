"""One module for each command: `define` adds its arguments, and `execute` returns its status."""

# A module is imported only when its command is named, which keeps every start fast.
SUMMARIES = {
    "generate": "make a profile from a binary, without running it",
    "learn": "make a profile with phases from a run",
    "trace": "record a run, to make or check a profile later",
    "run": "run a command under a profile",
    "show": "print what a profile allows",
    "explain": "say why a profile allows a call, or how to allow it",
    "export": "write a profile for Docker, Kubernetes, systemd or bubblewrap",
    "report": "write one HTML page for a reviewer",
    "diff": "print what one profile allows that another does not",
    "merge": "join profiles of one program",
    "check": "say whether a profile's files have changed, and replay traces against it",
    "refresh": "make a profile again after an upgrade, or with more traces",
    "doctor": "say which back ends and tracers work on this machine",
    "eval": "measure syslace on Debian's servers, and reproduce the paper's tables",
}
TAKE_A_COMMAND = ("learn", "trace", "run")
