"""The logic of every call, as coroutines that serve both the blocking and the asyncio client."""
