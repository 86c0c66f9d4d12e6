"""The SDK for asyncio. It has the blocking client's names, and whatever needs a call is awaited."""

from margrave.aio.client import Client, connect, local
from margrave.aio.model import Model, PinnedModel

__all__ = ["Client", "Model", "PinnedModel", "connect", "local"]
