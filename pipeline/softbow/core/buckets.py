"""Objects at s3://, gs:// and az:// URLs, through obstore.

Each process finds its own credentials. A server's answer may quote them, so only its status and
its error code are ever passed on.
"""

import errno
import os
import random
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from itertools import count, islice
from threading import Lock
from typing import Any, NamedTuple, TypeVar, cast

from cachetools import cached

from softbow.core.errors import InputError, MissingExtra, RunError

URL = re.compile(r"(s3|gs|az)://([^/]*)/?(.*)", re.DOTALL)
PATIENCE, FIRST_PATIENCE = 120.0, 4.0
"""For how many seconds a request is tried again, and the first request of a command."""
CONCURRENT = 16
STATUS, CODE = re.compile(r"status code: (\d{3}[\w ]*)"), re.compile(r"<Code>(\w+)</Code>")
TRANSIENT = ("408", "409", "429", "5", "400 Bad Request (RequestTimeout)")
CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
    "az": "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
}

Value = TypeVar("Value")
Result = TypeVar("Result")


class Object(NamedTuple):
    url: str
    size: int
    modified: int
    """In whole seconds since 1970."""
    etag: str


def is_url(path: object) -> bool:
    return isinstance(path, str) and path.startswith(("s3://", "gs://", "az://"))


def absolute(path: str, start: str = "") -> str:
    """Make a path absolute, from the folder or the URL `start`. Refuse a URL with a credential."""
    path = path if is_url(path) else os.path.join(start, os.path.expanduser(path))
    if not (match := URL.fullmatch(path)):
        return os.path.abspath(path)
    if re.search(r"^[^/]*[:@]|(?i:[?&](sig|x-amz-\w+|x-goog-\w+)=)", path[5:]):
        raise InputError(
            f"A URL that starts with {path[:5]} holds credentials, which would reach the outputs. "
            f"Give only the bucket and the path, and set {CREDENTIALS[match[1]]}."
        )
    return f"{match[1]}://{match[2]}{os.path.normpath(f'/{match[3]}'.replace('//', '/'))}".rstrip(
        "/"
    )


def need_cloud_extra(module: str, purpose: str) -> None:
    """Raise MissingExtra unless this library of the extra is installed."""
    if not find_spec(module):
        raise MissingExtra(
            f'{purpose} needs the extra "cloud". In softbow\'s folder: pip install ".[cloud]"'
        )


def contact(url: str, place: str = "") -> Object | bool:
    """Return the object at a URL, or else whether any lie below it.

    This is a command's first request, so a wrong address or key is refused within seconds.
    """

    def look(store: Any, key: str) -> Object | bool:
        try:
            if key:
                return _object(url, store.head(key))
        except Exception as error:
            if not _answer(error).startswith(("403", "404")):  # A listing tells more of these.
                raise
        return any(store.list(key or None, chunk_size=1))

    try:
        return request(url, look, FIRST_PATIENCE)
    except (RunError, MissingExtra) as error:
        raise InputError(f"{place}{error}") from None


def head(url: str) -> Object | None:
    """Return what is known of an object, or None if there is none."""
    try:
        return request(url, lambda store, key: _object(url, store.head(key)) if key else None)
    except FileNotFoundError:
        return None


def get(url: str, span: tuple[int, int] | None = None) -> tuple[memoryview, Object]:
    """Read an object, or its bytes from a start up to a stop, with what it was when it was read."""

    def read(store: Any, key: str) -> tuple[memoryview, Object]:
        answer = store.get(key, options={"range": span} if span else {})
        meta = answer.meta
        return memoryview(answer.bytes()), _object(url, meta)

    return request(url, read)


def put(url: str, content: bytes, *, replace: bool = False) -> None:
    """Write an object in one request, so that it appears whole. By default an earlier one stays."""
    mode = "overwrite" if replace else "create"
    request(url, lambda store, key: store.put(key, content, mode=mode, use_multipart=False))


def delete(urls: list[str]) -> None:
    """Remove objects of one bucket, if they are there."""
    for first in range(0, len(urls), 1000):
        keys = [url[5:].partition("/")[2] for url in urls[first : first + 1000]]
        try:
            request(urls[first], lambda store, _, keys=keys: store.delete(keys))  # type: ignore[misc]
        except FileNotFoundError:  # Some clouds stop at an absent one.
            for url in urls[first : first + 1000] if len(keys) > 1 else ():
                delete([url])


def list_objects(url: str, *, nested: bool = True) -> list[Object]:
    """List the objects whose URLs start with this one and a slash, at any depth if `nested`."""
    bucket, objects = "/".join(url.split("/")[:3]), list[Object]()

    def go_on(store: Any, key: str) -> None:
        last = objects[-1].url[len(bucket) + 1 :] if objects else None
        if nested:
            pages = store.list(key or None, offset=last, chunk_size=1000)
        else:
            pages = [store.list_with_delimiter(key or None)["objects"]]
        for page in pages:
            objects.extend(_object(f"{bucket}/{meta['path']}", meta) for meta in page)

    request(url, go_on)
    return [one for one in objects if one.url != url]  # Some programs mark a folder by an object.


def request(url: str, ask: Callable[[Any, str], Result], patience: float | None = None) -> Result:
    """Call `ask` with the URL's bucket and key, and again while it fails for a cause that may pass.

    Raise FileNotFoundError for an absent object, and RunError for every other failure.
    """
    from_bucket, started = url[5:].partition("/"), time.monotonic()
    store, is_signed = _bucket(url[:2], from_bucket[0])
    from obstore.exceptions import BaseError

    for attempt in count():
        try:
            return ask(store, from_bucket[2])
        except (BaseError, FileNotFoundError) as error:
            answer = _answer(error)
        if answer.startswith("412") or "AlreadyExists" in answer:  # What was to be created.
            return cast(Result, None)
        if answer.startswith(("404", "416")) and "NoSuchBucket" not in answer:
            raise FileNotFoundError(errno.ENOENT, "there is no such object", url)
        is_transient = not answer[0].isdigit() or answer.startswith(TRANSIENT)
        if not is_transient or time.monotonic() - started > (patience or PATIENCE):
            break
        time.sleep(min(0.05 * 2**attempt, 1 if patience else 4) * random.uniform(0.5, 1))
    raise RunError(f"{url}: {_explanation(url[:2], answer, is_signed)}")


def map_ahead(
    function: Callable[[Value], Result], values: Iterable[Value], ahead: int = CONCURRENT
) -> Iterator[Result]:
    """Yield each value's result in order, while threads work on up to `ahead` of the next."""
    if not ahead:
        yield from map(function, values)
        return
    with ThreadPoolExecutor(ahead) as threads:
        futures = (threads.submit(function, value) for value in values)
        running = deque(islice(futures, ahead))
        while running:
            running.extend(islice(futures, 1))
            yield running.popleft().result()


def has_clients() -> bool:
    """Tell whether this process has used a bucket. A fork of it would then hang on the next."""
    return bool(_bucket.cache)


@cached({}, lock=Lock())
def _bucket(scheme: str, name: str) -> tuple[Any, bool]:
    """Make a bucket's client, and say whether it has credentials."""
    need_cloud_extra("obstore", f"A URL such as {scheme}://{name}")
    from obstore.store import from_url

    options: dict[str, Any] = {
        # The limit is on silence, since a large object takes long on a slow line.
        "client_options": {"allow_http": True, "timeout": "1h", "read_timeout": "30s"},
        "retry_config": {"max_retries": 1, "retry_timeout": timedelta(seconds=2)},
    }
    try:
        options |= _aws_options() if scheme == "s3" else {}
        return from_url(f"{scheme}://{name}", **options), not options.get("skip_signature")
    except Exception as error:
        raise RunError(
            f"{scheme}://{name}: no client can be set up ({type(error).__name__}). "
            f"Check the name, and {CREDENTIALS[scheme]}."
        ) from None


def _aws_options() -> dict[str, Any]:
    """Find the credentials, the region and the endpoint where Amazon's own tools do."""
    import botocore.session

    session = botocore.session.Session()
    endpoints = os.environ.get("AWS_ENDPOINT_URL_S3"), os.environ.get("AWS_ENDPOINT_URL")
    options = {
        "region": os.environ.get("AWS_REGION") or session.get_config_variable("region"),
        "endpoint": endpoints[0] or endpoints[1] or session.get_scoped_config().get("endpoint_url"),
    }
    if (credentials := session.get_credentials()) is None:
        options["skip_signature"] = True  # The bucket may be public.
    else:

        def current() -> dict[str, Any]:
            key, secret, token, *_ = credentials.get_frozen_credentials()
            expiry = datetime.now(UTC) + timedelta(minutes=9)  # botocore renews with 10 to go.
            keys = {"access_key_id": key, "secret_access_key": secret, "token": token}
            return keys | {"expires_at": expiry}

        options["credential_provider"] = current
    return {key: value for key, value in options.items() if value}


def _object(url: str, meta: dict[str, Any]) -> Object:
    etag = (meta["e_tag"] or "").strip('"')
    return Object(url, meta["size"], int(meta["last_modified"].timestamp()), etag)


def _answer(error: Exception) -> str:
    """Reduce a failure to the server's status and code, such as "403 Forbidden (AccessDenied)"."""
    text = str(error)
    if status := STATUS.search(text):
        return status[1].strip() + (f" ({code[1]})" if (code := CODE.search(text)) else "")
    if "redirect without LOCATION" in text:
        return "301 Moved Permanently"
    known = {"FileNotFoundError": "404 Not Found", "AlreadyExistsError": "412 Precondition Failed"}
    return known.get(type(error).__name__, "no answer")


def _explanation(scheme: str, answer: str, is_signed: bool) -> str:
    if "NoSuchBucket" in answer:
        return "there is no such bucket. Check its name."
    if answer.startswith("301") or "AuthorizationHeaderMalformed" in answer:
        return "the bucket is in another region. Set AWS_REGION to it."
    if answer.startswith(("400", "401", "403")):
        if not is_signed:
            return f"no credentials were found, and it is not public. Set {CREDENTIALS[scheme]}."
        return f"access is refused: {answer}. Check {CREDENTIALS[scheme]}, and their rights."
    if answer[0].isdigit():
        return f"the server keeps answering {answer}. Try again later."
    where = "AWS_ENDPOINT_URL" if scheme == "s3" else CREDENTIALS[scheme]
    return f"the server cannot be reached. Check the network, and {where}."
