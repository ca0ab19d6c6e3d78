"""A web service that files are downloaded from or sent to."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal
from urllib.parse import quote, unquote, urlsplit

from pydantic import NonNegativeInt, PositiveInt

from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import Frame
from millpond.model import Secret, Settings
from millpond.stores import partitions as parts
from millpond.stores.auth import AuthMode, BasicAuthMode
from millpond.stores.lake import Lake
from millpond.stores.marks import Mark
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Ability, Contents, LooseFile, Replaces, Staged, Store, without_secrets

if TYPE_CHECKING:
    from millpond.stores.web.http import HttpSession

MAX_PAGES = 100_000
_PLACEHOLDER = re.compile(r"%(\w+)(?::[^%]*)?%")


class Timeouts(Settings):
    """How long to wait for a server."""

    connection_timeout_ms: PositiveInt = 10_000
    """For the connection."""
    read_timeout_ms: PositiveInt = 60_000
    """For each next piece of the answer."""


class Proxy(Settings):
    """An HTTP proxy."""

    host: str
    """Its host."""
    port: PositiveInt
    """Its port."""
    user: Secret | None = None
    """The user name, if it asks for one."""
    password: Secret | None = None
    """The password."""


class PartitionDefinition(Settings):
    """The values of one parameter. There is a request for each combination."""

    name: str
    """Its name, as `%name%` in `partitionLayout`."""
    values: tuple[str, ...]
    """Its values."""


class WebserviceFileDataObject(Store):
    """An HTTP address, which a FileTransferAction downloads from or sends files to."""

    ignored_settings = "url additional_headers timeouts auth_mode follow_redirects proxy retries retry_wait_ms"
    writing_settings = "mime_type write_method"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read files", "write files"})
    can_be_replaced: ClassVar[bool] = False

    url: str
    """The address."""
    additional_headers: Mapping[str, Secret] = {}
    """Headers to send. Like credentials, they go only to the host of `url`."""
    timeouts: Timeouts = Timeouts.model_construct()
    """How long to wait."""
    auth_mode: AuthMode | None = None
    """How to sign in."""
    follow_redirects: bool = False
    """Whether a download follows redirects."""
    proxy: Proxy | None = None
    """A proxy to go through."""
    mime_type: str | None = None
    """The content type of files that are sent; without it, it follows from their names."""
    write_method: Literal["POST", "PUT"] = "POST"
    """How files are sent."""
    partition_defs: tuple[PartitionDefinition, ...] = ()
    """Parameters to vary."""
    partition_layout: str | None = None
    """Added to `url`, with `%name%` for each parameter, such as `?city=%city%`."""
    paging_link_regex: str | None = None
    """Its group, searched for in each answer, is the address of the next page."""
    retries: NonNegativeInt = 3
    """How often a download is repeated after a lost connection, a timeout, or status 408, 429, 500, 502, 503 or 504."""
    retry_wait_ms: NonNegativeInt = 500
    """The first wait before a repeat. It doubles each time, and a longer `Retry-After` wins."""

    @property
    def partition_columns(self) -> Sequence[str]:
        return [definition.name for definition in self.partition_defs]

    def address(self, lake: Lake) -> str:
        return without_secrets(self.url)

    def open(self, lake: Lake) -> Contents:
        return _Service(self, lake)

    def problems(self) -> Iterator[Diagnostic]:
        try:
            address = urlsplit(self.url)
            is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not self.url.isprintable():
            yield self.problem("url", "this is not a web address", "it starts with http:// or https://")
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
        folder, files = self.lake.scratch.folder(), list[LooseFile]()
        with self.session() as session:
            for partition in filter(parts.matcher(selection.partitions or [{}]), self.partitions()):
                layout = self.layout(partition)
                name = re.sub(r"[^\w.-]", "", re.sub("[?&]", ".", unquote(layout)).replace("=", "-")).lstrip(".")
                for page, path in enumerate(self._pages(session, layout, folder / str(len(files)))):
                    files.append(
                        LooseFile(path, name or "result", partition, page if self.store.paging_link_regex else None)
                    )
        return files

    def _pages(self, session: HttpSession, layout: str, stem: Path) -> Iterator[Path]:
        import httpx

        url, seen = httpx.URL(f"{session.home}{layout}"), set[httpx.URL]()
        while url not in seen and len(seen) < MAX_PAGES:
            seen.add(url)
            path = stem.with_suffix(f".{len(seen)}")
            answered = session.download(url, path)
            yield path
            if not (link := self._next_link(path)):
                return
            url = answered.join(link)
        cause = f"lead back to {url}" if url in seen else f"number more than {MAX_PAGES:,}"
        raise RunError(f"the pages of '{self.store.id}' {cause}", self.store.origin_of("paging_link_regex"))

    def _next_link(self, path: Path) -> str | None:
        if not self.store.paging_link_regex or not path.stat().st_size:
            return None
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as body:
            link = match[1] if (match := re.search(self.store.paging_link_regex.encode(), body)) else None
        # The link is cut from JSON or XML, with their escapes still in it.
        return link.decode().replace("\\/", "/").replace("\\u0026", "&").replace("&amp;", "&") if link else None

    def layout(self, partition: PartitionValues) -> str:
        return _PLACEHOLDER.sub(
            lambda match: quote(partition[match[1]] or "", safe=""), self.store.partition_layout or ""
        )

    def stage_files(self, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool) -> Staged:
        return _Upload(self, files)

    @contextmanager
    def session(self) -> Iterator[HttpSession]:
        import httpx

        from millpond.stores.web.http import HttpSession

        store, secrets, proxy = self.store, self.lake.secrets, None
        headers = {
            name: secrets.reveal(value, credential=value.is_reference)
            for name, value in store.additional_headers.items()
        }
        home, auth = httpx.URL(store.url), store.auth_mode
        if home.userinfo and not auth:
            auth = BasicAuthMode(user=Secret(home.username), password=Secret(home.password))
        if store.proxy:
            user, password = (secret and secrets.reveal(secret) for secret in (store.proxy.user, store.proxy.password))
            proxy = httpx.Proxy(
                f"http://{store.proxy.host}:{store.proxy.port}", auth=(user, password or "") if user else None
            )
        timeout = httpx.Timeout(
            store.timeouts.read_timeout_ms / 1000, connect=store.timeouts.connection_timeout_ms / 1000
        )
        headers |= auth.headers(secrets) if auth else {}
        if not all(f"{name}{value}".isascii() for name, value in headers.items()):
            raise RunError("a header holds a character that HTTP does not allow", store.origin)
        try:
            with httpx.Client(timeout=timeout, proxy=proxy) as client:
                home, wait = home.copy_with(userinfo=b""), store.retry_wait_ms / 1000
                yield HttpSession(
                    client, home, headers, store.follow_redirects, store.retries, wait, store.origin_of("url")
                )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise RunError(f"'{store.id}' was given a link that is no address: {error}", store.origin) from error


class _Upload(Staged):
    def __init__(self, service: _Service, files: Sequence[LooseFile]) -> None:
        self._service, self._files = service, files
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

        store = self._service.store
        with self._service.session() as session:
            for file in self._files:
                url = httpx.URL(f"{session.home}{self._service.layout(file.partition)}")
                content_type = store.mime_type or guess_type(file.name)[0] or "application/octet-stream"
                session.upload(store.write_method, url, file.path, content_type)
