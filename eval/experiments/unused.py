"""What `--unused` takes out of a server's `serving` phase: a library, or folders of plug-ins."""

from collections.abc import Iterator, Sequence

from syslace.eval.experiments.settings import Settings
from syslace.eval.harness.server import Server
from syslace.eval.harness.syslace_cli import SYSLACE, server_program, trace_server
from syslace.eval.reach.steps import calls_opening
from syslace.eval.results.report import Report, Row
from syslace.policy.exposure import unclosed_risks
from syslace.policy.files.profile_file import load_profile
from syslace.policy.profile import SERVING, Program

__all__ = ["run"]

# Each is tried on the servers that load it.
_LIBRARIES = ("libnss_systemd", "libpython", "libkeyutils", "libsqlite3")
_COLUMNS = ["server", "unused", "plug_ins", "serving", "serving_without", "risks_closed"]
_NOTE = (
    "Each row is from one trace of the server's benchmark, with and without `--unused`. `its "
    "folders` are all those from which it may load plug-ins. `plug ins` counts the files that are "
    "covered for them although no trace loaded them, and depends on what is installed."
)


def run(settings: Settings) -> Report:
    report = Report("What --unused takes out", dict.fromkeys(_COLUMNS, ""), notes=[_NOTE])
    settings.add_rows(report, _measure)
    return report


def _measure(server: Server) -> Iterator[Row]:
    with trace_server(server) as workdir:

        def generate(unused: Sequence[str]) -> Program:
            options = ("--trace", "trace", "--force", *(f"--unused={each}" for each in unused))
            workdir.tool(*SYSLACE, "generate", server.program, *options, "-o", "profile.json")
            return server_program(server, load_profile(workdir / "profile.json"))

        def compare(title: str, unused: Sequence[str]) -> dict[str, object]:
            before, after = whole.phases[SERVING], generate(unused).phases[SERVING]
            closed = [risk for risk in unclosed_risks(before) if not calls_opening(after, risk)]
            sizes = {"serving": len(before.calls), "serving_without": len(after.calls)}
            return {"server": server.name, "unused": title, **sizes, "risks_closed": closed}

        whole = generate(())
        if whole.plugin_folders:
            count = {"plug_ins": len(whole.covered_unloaded)}
            yield compare("its folders", whole.plugin_folders) | count
        for library in _LIBRARIES:
            files = (*whole.libraries, *whole.loaded_plugins)
            if any(f"/{library}" in path for path in files):
                yield compare(library, [library])
