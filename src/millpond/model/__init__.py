"""The elements of a project, the registry of their types, and the `Pipeline` that they form."""

from millpond.model.elements import Action, ActionMetadata, Connection, DataObject, Element, Metadata
from millpond.model.global_options import Global
from millpond.model.pipeline import Pipeline
from millpond.model.secrets import Secret, SecretProvider, Secrets
from millpond.model.settings import Local, Settings, Typed, Unavailable

__all__ = [
    "Action",
    "ActionMetadata",
    "Connection",
    "DataObject",
    "Element",
    "Global",
    "Local",
    "Metadata",
    "Pipeline",
    "Secret",
    "SecretProvider",
    "Secrets",
    "Settings",
    "Typed",
    "Unavailable",
]
