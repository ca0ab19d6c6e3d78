"""A web service that files are downloaded from or sent to."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal
from urllib.parse import quote, unquote

from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import Frame
from millpond.model import Settings
from millpond.stores import partitions as parts
from millpond.stores.change import LooseFile, Replaces
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Ability, Contents, Lake, Staged
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.sending import Recipient, SendLog
from millpond.stores.web.base import WebStore
from millpond.stores.web.links import header_link, matching_link

if TYPE_CHECKING:
    from millpond.stores.web.http import HttpSession

MAX_FILES = 100_000
_PLACEHOLDER = re.compile(r"%(\w+)(?::[^%]*)?%")


class PartitionDefinition(Settings):
    """The values of one parameter. There is a request for each combination."""

    name: str
    """Its name, as `%name%` in `partitionLayout`."""
    values: tuple[str, ...]
    """Its values."""


class WebserviceFileDataObject(WebStore, Recipient):
    """An HTTP address, which a FileTransferAction downloads from or sends files to."""

    ignored_settings = "url"
    writing_settings = "mime_type write_method"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read files", "write files"})

    url: str
    """The address."""
    mime_type: str | None = None
    """The content type of files that are sent; without it, it follows from their names."""
    write_method: Literal["POST", "PUT"] = "POST"
    """How files are sent."""
    partition_defs: tuple[PartitionDefinition, ...] = ()
    """Parameters to vary."""
    partition_layout: str | None = None
    """Added to `url`, with `%name%` for each parameter, such as `?city=%city%`."""
    paging_link_regex: str | None = None
    """Its group, searched for in each answer, is the address of the next page. Otherwise the `Link` header gives it."""

    @property
    def partition_columns(self) -> Sequence[str]:
        return [definition.name for definition in self.partition_defs]

    @property
    def takes_repeats(self) -> bool:
        return self.idempotent or self.write_method == "PUT"

    def open(self, lake: Lake) -> Contents:
        return _Service(self, lake)

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if set(_PLACEHOLDER.findall(self.partition_layout or "")) != set(self.partition_columns):
            yield self.problem(
                "partition_layout", "partitionLayout must hold %name% for just the names in partitionDefs"
            )
        try:
            if self.paging_link_regex and re.compile(self.paging_link_regex.encode()).groups != 1:
                yield self.problem("paging_link_regex", "pagingLinkRegex needs one group, around the link")
        except re.error as error:
            yield self.problem("paging_link_regex", f"pagingLinkRegex is no regular expression: {error}")


class _Service(Contents):
    store: WebserviceFileDataObject

    @property
    def exists(self) -> bool:
        return True

    def partitions(self) -> list[PartitionValues]:
        combinations = product(*(definition.values for definition in self.store.partition_defs))
        return [dict(zip(self.store.partition_columns, values, strict=True)) for values in combinations]

    def fetch(self, selection: Selection = EVERYTHING) -> list[LooseFile]:
        folder = self.lake.scratch.folder()
        files: list[LooseFile] = []
        with self.store.session(self.lake.secrets) as session:
            for partition in filter(parts.matcher(selection.partitions or [{}]), self.partitions()):
                layout = self.layout(partition)
                name = re.sub(r"[^\w.-]", "", re.sub("[?&]", ".", unquote(layout)).replace("=", "-")).lstrip(".")
                paths = list(self._pages(session, layout, folder / str(len(files))))
                is_paged = bool(self.store.paging_link_regex) or len(paths) > 1
                for page, path in enumerate(paths):
                    files.append(LooseFile(path, name or "result", partition, page if is_paged else None))
        return files

    def _pages(self, session: HttpSession, layout: str, stem: Path) -> Iterator[Path]:
        import httpx

        pattern = self.store.paging_link_regex
        url = httpx.URL(f"{session.home}{layout}")
        seen: set[httpx.URL] = set()
        while url not in seen and len(seen) < MAX_FILES:
            seen.add(url)
            path = stem.with_suffix(f".{len(seen)}")
            with path.open("wb") as file:
                response = session.download(url, file)
            yield path
            if not (link := (pattern and matching_link(pattern, path, response)) or header_link(response)):
                return
            url = response.url.join(link)
        cause = f"lead back to {url}" if url in seen else f"number more than {MAX_FILES:,}"
        raise RunError(f"the pages of '{self.store.id}' {cause}", self.store.origin_of("paging_link_regex"))

    def layout(self, partition: PartitionValues) -> str:
        return _PLACEHOLDER.sub(
            lambda match: quote(partition[match[1]] or "", safe=""), self.store.partition_layout or ""
        )

    def stage_files(self, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool) -> Staged:
        return _Upload(self, files)


class _Upload(Staged):
    def __init__(self, service: _Service, files: Sequence[LooseFile]) -> None:
        self._service = service
        self._files = files
        self.files = len(files)

    def written(self) -> Frame:
        return self._service.lake.engine.empty(None)

    def partitions(self) -> list[PartitionValues]:
        columns = self._service.store.partition_columns
        return parts.distinct({name: parts.value_of(file.partition, name) for name in columns} for file in self._files)

    def after(self) -> Contents:
        return self._service

    def publish(self, mark: Mark | None) -> None:
        from mimetypes import guess_type

        import httpx

        from millpond.stores.web.http import NotTakenError

        service = self._service
        store = service.store
        log = SendLog.of(service.lake, store, mark)
        with store.session(service.lake.secrets) as session:
            for file, digest in zip(self._files, _digests(self._files), strict=True):
                # A PUT replaces what is at its address, so the order counts and none can be left out.
                if store.write_method == "POST" and log.has_arrived(digest):
                    continue
                url = httpx.URL(f"{session.home}{service.layout(file.partition)}")
                content_type = store.mime_type or guess_type(file.name)[0] or "application/octet-stream"
                headers = {"Content-Type": content_type, "Idempotency-Key": log.key(digest)}
                with log.sending(file.name, digest, mark if file is self._files[-1] else None):
                    try:
                        session.upload(store.write_method, url, file.path, headers)
                    except NotTakenError:
                        log.settle(has_arrived=False)
                        raise


def _digests(files: Sequence[LooseFile]) -> Iterator[str]:
    """Of each file's name, partition and bytes. Files that share all of those are numbered."""
    counts = Counter[str]()
    for file in files:
        partition = sorted((name, value) for name, value in file.partition.items() if name != "run_id")
        with file.path.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256")
        digest.update(json.dumps([file.name, partition]).encode())
        counts[digest.hexdigest()] += 1
        yield f"{digest.hexdigest()}-{counts[digest.hexdigest()]}"
