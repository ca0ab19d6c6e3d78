"""Oozie's XML rules, and the clients for its REST API and for WebHDFS, which load only when they are used."""

from millpond.oozie.checks import check
from millpond.oozie.listing import Coordinator, Dataset, coordinators

__all__ = ["Coordinator", "Dataset", "check", "coordinators"]
