"""Requests to one server: a few at a time, and again where they fail."""

import json
import os
import textwrap
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import openai
from aacsel.api import AacselError

from . import ServerOptions

KEY_VARIABLE = "AACSEL_OPENAI_API_KEY"
_OPENAI_KEY_HOSTS = "api.openai.com", "localhost", "127.0.0.1", "::1"
Job = TypeVar("Job")
Result = TypeVar("Result")


class Reply(NamedTuple):
    text: str
    is_cut: bool


def api_key(url: str) -> str:
    """A project file from someone else can name any address, so OpenAI's key is not sent to all."""
    is_trusted = urlsplit(url).hostname in _OPENAI_KEY_HOSTS
    usual = os.environ.get("OPENAI_API_KEY", "") if is_trusted else ""
    return (os.environ.get(KEY_VARIABLE) or usual).strip()


class Server:
    def __init__(self, options: ServerOptions) -> None:
        self._options, self._key = options, api_key(options.url)
        # The client waits and tries again after a 429, a server's error or a time-out.
        self._client = openai.OpenAI(
            base_url=options.url,
            api_key=self._key or "none",
            timeout=options.timeout,
            max_retries=options.retries,
        )
        # Only OpenAI's newer models refuse the older name, and only some servers know the newer.
        is_openai = urlsplit(options.url).hostname == _OPENAI_KEY_HOSTS[0]
        self._limit = {"max_completion_tokens" if is_openai else "max_tokens": options.max_tokens}

    def each(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """In order. After an error or Ctrl-C, no further job starts."""
        stopped = Event()

        def guarded(job: Job) -> Any:
            try:
                return None if stopped.is_set() else work(job)
            except Exception:
                stopped.set()
                raise

        pool = ThreadPoolExecutor(self._options.concurrency)
        try:
            return list(pool.map(guarded, jobs))
        finally:
            pool.shutdown(wait=stopped.is_set(), cancel_futures=True)

    def ask(self, content: object, read: Callable[[Reply], Result], **settings: Any) -> Result:
        """What `read` makes of the reply to one message. Its ValueError means a malformed one."""
        for attempt in range(self._options.retries + 1):
            body = self._post(content, {"temperature": 0} | settings)
            try:
                reply = _reply(body)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                fault = f"is no chat completion: {self._quoted(body)}"
                continue
            try:
                return read(reply)
            except ValueError as error:
                fault = f"{error}: {self._quoted(reply.text)}"
                # At a temperature of 0, the model would only say the same again.
                settings |= {"temperature": 0.7, "seed": attempt}
        raise self._error(f"its reply {fault}")

    def _post(self, content: object, settings: dict[str, Any]) -> str:
        messages = [{"role": "user", "content": content}]
        try:
            return self._client.chat.completions.with_raw_response.create(
                model=self._options.model, messages=messages, **self._limit, **settings
            ).text
        except openai.APITimeoutError:
            cause = f"no reply within {self._options.timeout:g} s. Raise `timeout`"
        except openai.APIConnectionError:
            cause = "cannot be reached. Check `url`, and that the server runs"
        except openai.APIStatusError as error:
            advice = {
                401: f". Set {KEY_VARIABLE}",
                404: ". Check `url` and `model`",
                429: ". Lower `concurrency`",
            }.get(error.status_code, "")
            cause = f"HTTP {error.status_code}: {self._quoted(error.response.text)}{advice}"
        # Not chained to the client's error, since a server may repeat the key in it.
        raise self._error(cause)

    def _quoted(self, text: str) -> str:
        hidden = text.replace(self._key, "[key]") if self._key else text
        return repr(textwrap.shorten(hidden[:2000], 200, placeholder="..."))

    def _error(self, cause: str) -> AacselError:
        return AacselError(
            f"{self._options.model} at {self._options.url}: {cause}. The same command goes on from "
            "where this one stopped."
        )


def _reply(body: str) -> Reply:
    choice = json.loads(body)["choices"][0]
    message, ending = choice["message"], choice.get("finish_reason")
    text = message.get("content") or message.get("refusal") or ""
    if not (text or ending):
        raise ValueError
    return Reply(" ".join(text.split()), ending == "length")
