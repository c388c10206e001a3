import re

import pytest

from support import REPOSITORY

MAY_IMPORT = {
    "policy": set(),
    "analyzer": {"policy"},
    "tracer": {"policy"},
    "pipeline": {"policy", "analyzer", "tracer"},
    "codegen": {"policy"},
    "runtime": {"policy", "codegen"},
    "eval": {"policy", "analyzer", "tracer", "pipeline", "codegen", "runtime"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    sources = "".join(path.read_text() for path in (REPOSITORY / package).rglob("*.py"))
    imported = set(re.findall(r"(?:from|import) syslace(?:\.| import )(\w+)", sources))
    assert "policy" in imported and not re.search(r"(?m)^\s*from \.", sources)
    assert imported <= MAY_IMPORT[package] | {package}
