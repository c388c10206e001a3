"""From analysis and traces to a profile. These names are syslace's public Python API."""

from syslace.pipeline.api import generate, learn
from syslace.policy.errors import SyslaceError
from syslace.policy.profile import Profile
from syslace.policy.profile_file import load_profile, save_profile

__all__ = ["Profile", "SyslaceError", "generate", "learn", "load_profile", "save_profile"]
