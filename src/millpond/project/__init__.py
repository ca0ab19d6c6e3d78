"""A project folder: rendered, loaded, checked and run."""

from millpond.project.project import Project, load

__all__ = ["Project", "load"]
