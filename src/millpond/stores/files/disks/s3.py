"""A bucket on Amazon's S3, or on another server that speaks its protocol."""

from __future__ import annotations

from millpond.stores.files.disks.remote import Bucket


class S3Bucket(Bucket):
    """Tells a lost race from other errors, on any server."""

    def create(self, path: str, content: bytes) -> None:
        try:
            super().create(path, content)
        except OSError as error:
            # s3fs knows that the object exists only by a detail of Amazon's reply, which Ceph leaves out.
            reply = getattr(error.__cause__, "response", {})
            if reply.get("Error", {}).get("Code") == "PreconditionFailed":
                raise FileExistsError(path) from error
            raise
