"""What all judges of a run share: the server, its limits, the cache and the budget."""

import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from judges.client.acquaintance import Acquaintance
from judges.client.backends.local import PREFIX as LOCAL_PREFIX
from judges.client.backends.local import LocalBackend
from judges.client.chat import Backend, Checked, Completion, Request, probe_question, text_only, uploadable
from judges.client.endpoint import Endpoint
from judges.client.gate import Gate, call_alone
from judges.client.identity import Identity
from judges.client.models import Price, Retired, is_another_model, is_snapshot, list_price, retirement, successor
from judges.client.naming import naming
from judges.client.store import Store
from judges.client.threads import Allowance, SingleFlight
from judges.client.usage import Ledger
from judges.outcomes import Reason, SetupError, TooLong, Unscored
from judges.question import Question

PICTURE_BYTES = 2_500_000

_CURES = {
    Reason.UNAUTHORIZED: "Set {key} to a key that this server accepts, or judge in process with {model}=hf:<model id>.",
    Reason.QUOTA: "Add credit or raise the account's limit.",
    Reason.ACCOUNT_BLOCKED: "Ask the provider to restore the account, or set {url} and {model} to another judge.",
    Reason.NO_SUCH_MODEL: "Set {model} to a model that is served there, and check that the address ends in /v1.",
}
_OTHER_CURE = "Check that the server is up, and that {url} names it."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    endpoint: Endpoint = field(default_factory=Endpoint.from_environment)
    cache: Path | None = None
    """The folder of cached replies. Without one, they are kept in memory only."""
    concurrency: int = 64
    retries: int = 5
    timeout: float = 300.0
    budget: float | None = None
    """The most that may be spent, in US dollars."""
    price: Price | None = None
    """The price to use in place of the model's list price."""
    max_tokens: int | None = None
    """The limit on a reply's tokens, in place of each question's own."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    send_images: bool = True
    pick_label: bool = False
    """Whether to restrict replies to a question's `choices`. It needs vLLM, llama.cpp or a model in process."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What messages call an argument, such as `key` or `budget`, where the user sets it under another name."""
    engine_args: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for `vllm.LLM`. If any is given, a judge in process runs on vLLM."""


class Client:
    """Sends the requests of judges, and holds their cache, limits and budget. Safe to share among threads."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.store = Store(self.options.cache)
        self.ledger = Ledger(self.options.budget, self.options.names)
        self.flights = SingleFlight()
        self.pictures = Allowance(PICTURE_BYTES * max(self.options.concurrency, Options.concurrency))
        """Limits the bytes of the pictures in flight, since a call takes six times its picture's size in memory."""
        self._routes: dict[str, tuple[Backend, Gate]] = {}
        self._checked: dict[str, SetupError | None] = {}
        self._introduced: set[str] = set()
        self._served_as: dict[str, str] = {}
        self._listed: dict[str, bool] = {}
        self._acquaintances: dict[str, Acquaintance] = {}
        self._lock, self._meeting = threading.Lock(), threading.Lock()

    def address(self, model: str) -> str:
        return "this process" if is_local(model) else self.options.endpoint.address

    def identity(self, model: str) -> Identity:
        """The identity of the model behind a name. If the server cannot be reached, the last one that was stored."""
        return self._acquaintance(model).identity

    def cache_key(self, request: Request) -> str:
        return self._acquaintance(request.model).key(request.key)

    def _acquaintance(self, model: str, *, ask: bool = True) -> Acquaintance:
        with self._meeting:
            if (known := self._acquaintances.get(model)) is None:
                known = self._acquaintances[model] = Acquaintance(self.store, self.address(model), model)
            if ask and not known.is_asked:
                known.is_asked = True
                if (identity := self.backend(model).identify(model)) and identity.source:
                    known.meet(identity)
            return known

    def price(self, model: str) -> Price | None:
        return Price(0, 0) if is_local(model) else self.options.price or list_price(model)

    def complete(self, request: Request) -> Completion:
        """Get one reply from the model, within the limits and with retries. The cache is neither read nor written."""
        backend, gate = self._route(request.model)
        price = self.price(request.model)

        def attempt() -> Completion:
            with self.ledger.reserve(request, price):
                completion = backend.complete(request)
                self.ledger.record(completion, price)
            self._acquaintance(request.model).require_the_same(
                completion.model, lambda: backend.identify(request.model)
            )
            return completion

        return gate.call(attempt)

    def request(self, model: str, question: Question[Any]) -> Request:
        options = self.options
        return Request(
            model,
            [(uploadable if options.send_images else text_only)(message) for message in question.messages],
            options.max_tokens or question.max_tokens,
            question.temperature,
            {**question.extra_body, **options.extra_body},
            question.choices if options.pick_label else (),
            question.expected_tokens,
        )

    def preflight(self, model: str, *, images: bool, probe: Question[Any] | None = None) -> None:
        """Raise `SetupError` unless the model answers a probe. Each probe is sent once, however many tasks ask."""
        request = self.request(model, probe or probe_question(images, Question.max_tokens))
        if request.key not in self._checked:
            try:
                self._check(request)
                self._checked[request.key] = None
            except SetupError as error:
                self._checked[request.key] = error
        if problem := self._checked[request.key]:
            raise problem

    def is_proven(self, model: str) -> bool:
        """After its preflight: whether the server has shown that it serves this model of OpenAI's.

        Some servers answer to any name, and echo it. The proof is a dated snapshot in the reply, or else the server's
        list of models.
        """
        served_as = self.served_as(model)
        if is_another_model(served_as, model):
            return False
        if served_as != model and is_snapshot(served_as):
            return True
        if model not in self._listed:
            self._listed[model] = self.backend(model).lists(model)
        return self._listed[model]

    def served_as(self, model: str) -> str:
        """The name that the server gave the model in its preflight."""
        return self._served_as.get(model, model)

    def _check(self, request: Request) -> None:
        model, names = request.model, self.options.names
        where = f"{model} at {self.address(model)}"
        if first := model not in self._introduced:
            self._introduced.add(model)
            log.info("Judge: %s", where)
        if self.options.budget is not None and self.price(model) is None:
            raise SetupError(f"A budget needs the price of {model}. " + naming("Set {price}, in and out.", names))
        backend = self.backend(model)
        try:
            checked = call_alone(lambda: backend.check(request), min(2, self.options.retries))
        except Unscored as trouble:
            # A rate limit proves that key and model are good.
            if trouble.reason is not Reason.RATE_LIMITED:
                cure = naming(_cure(trouble, request, self.options), names)
                problem = f"The judge {where} cannot be used ({trouble}). {cure}"
                # A 403 says that this key may not use the model, which is still there.
                is_gone = trouble.reason is Reason.NO_SUCH_MODEL and not trouble.detail.startswith("HTTP 403")
                if is_gone and (named := successor(model)):
                    raise Retired(problem, model, named) from None
                raise SetupError(problem) from None
            checked = Checked()
        self._meet(model, checked.served_as)
        self._served_as[model] = checked.served_as or model
        if first and (notice := retirement(model, self.options.endpoint.is_azure, checked.shutdown_date)):
            log.info("%s", notice)
        if first and (error := self.store.check_writable()):
            log.warning("The judge's cache is not writable (%s), so a rerun would pay again.", error)

    def _meet(self, model: str, served_as: str) -> None:
        """Note the model's identity after a check. `served_as` is the name in its reply, or empty if none came."""
        known, listed = self._acquaintance(model, ask=False), self.backend(model).identify(model)
        known.is_asked = True
        if listed is None and known.identity.source and not known.identity.is_a_snapshot:
            raise SetupError(
                f"The server at {self.address(model)} does not give its list of models just now, so nothing shows "
                f"whether {model} is still {known.identity.source}. Try again."
            )
        if listed and listed.source:
            known.meet(listed)
        elif served_as:
            known.meet(Identity.of_snapshot(model, served_as))

    def reopen(self) -> bool:
        """Allow calls to judges that were down again. Return whether any has been down since this was last called."""
        with self._lock:
            return sum(gate.reopen() for _, gate in self._routes.values()) > 0

    def backend(self, model: str) -> Backend:
        return self._route(model)[0]

    def _route(self, model: str) -> tuple[Backend, Gate]:
        name = model if is_local(model) else ""
        with self._lock:
            if name not in self._routes:
                self._routes[name] = self._new_backend(model), Gate(self.options.concurrency, self.options.retries)
            return self._routes[name]

    def _new_backend(self, model: str) -> Backend:
        if is_local(model):
            return LocalBackend(model, self.options.engine_args)
        from judges.client.backends.api import ApiBackend  # The SDK takes a second to import.

        return ApiBackend(self.options.endpoint, self.options.timeout, chosen=self.options.extra_body)


class Rehearsal(Client):
    """A client that calls nothing. It notes the requests that neither the cache nor `answers` can serve."""

    def __init__(
        self, client: Client, *, may_search: bool = False, note: Callable[[Request], object] | None = None
    ) -> None:
        """If given, `note` is called with each such request. Else `wanted` keeps them, pictures and all."""
        super().__init__(client.options)
        self._asks_the_server = may_search
        self.may_search = may_search
        """Whether web searches may be made. A batch job defers only the judge's calls; an estimate spends nothing."""
        self.store, self._acquaintances, self._meeting = client.store, client._acquaintances, client._meeting
        self.answers: dict[str, Completion | Unscored] = {}
        self.wanted: dict[str, Request] = {}
        self._note = note or (lambda request: self.wanted.setdefault(request.key, request))

    def forget_the_server(self) -> None:
        """Stop using the server's cached replies, and add none: `answers` may come from another judge."""
        self.store, self._acquaintances, self._asks_the_server = Store(None), {}, False

    def preflight(self, model: str, *, images: bool, probe: Question[Any] | None = None) -> None:
        """Do nothing, since a rehearsal calls no server."""

    def _acquaintance(self, model: str, *, ask: bool = True) -> Acquaintance:
        return super()._acquaintance(model, ask=ask and self._asks_the_server)

    def is_proven(self, model: str) -> bool:
        """Always true: no server is asked, so no other model can answer in this model's place."""
        return True

    def complete(self, request: Request) -> Completion:
        answer = self.answers.get(request.key)
        if isinstance(answer, Completion):
            self._acquaintance(request.model).require_the_same(answer.model, lambda: None)
            return answer
        if answer is not None:
            raise (TooLong if isinstance(answer, TooLong) else Unscored)(answer.reason, answer.detail)
        self._note(request)
        raise Unscored(Reason.PENDING)


def is_local(model: str) -> bool:
    return model.startswith(LOCAL_PREFIX)


def _cure(trouble: Unscored, request: Request, options: Options) -> str:
    if trouble.reason in (Reason.REJECTED, Reason.FILTERED):
        suspects = {
            "withhold images with {send_images}=0": request.images,
            "unset {pick_label}, which needs vLLM, llama.cpp or a judge in process": request.choices,
            "correct {extra_body}": options.extra_body,
            "lower {max_tokens}": "token" in trouble.detail,
        }
        return ", or ".join(["Choose another judge", *(cure for cure, applies in suspects.items() if applies)]) + "."
    cure = _CURES.get(trouble.reason, _OTHER_CURE)
    if trouble.reason is not Reason.NO_SUCH_MODEL:
        return cure
    retired = retirement(request.model, options.endpoint.is_azure)
    return f"{cure} {retired}" if retired else cure
