"""What each upstream form provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from .exchange import Json, Prompt, Reply, Request

API_KEY = "stand-in-key"


class Form(ABC):
    path: str
    """The pattern of the paths that it serves."""
    stream_type = "text/event-stream"

    @abstractmethod
    def authenticate(self, request: Request) -> None: ...

    @abstractmethod
    def read(self, request: Request) -> Prompt:
        """Raises `Refused` for what breaks this protocol's own rules."""

    @abstractmethod
    def whole(self, prompt: Prompt, reply: Reply) -> Json: ...

    @abstractmethod
    def stream(self, prompt: Prompt, reply: Reply) -> Iterator[bytes]: ...

    @abstractmethod
    def error(self, message: str) -> Json: ...

    def proof(self, reply: Reply) -> str:
        """What has to come back to show that the reply's reasoning did."""
        return reply.signature
