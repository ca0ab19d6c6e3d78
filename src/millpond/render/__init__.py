"""Files, variables, profiles, templates and plugins, to a rendered tree."""

from millpond.render.profiles import declared_profiles, profile_of_file
from millpond.render.tree import Tree, render

__all__ = ["Tree", "declared_profiles", "profile_of_file", "render"]
