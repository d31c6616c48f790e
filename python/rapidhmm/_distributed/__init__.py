"""Dask frames and bags as data. The rows stay on the workers; only parameters and statistics travel.

Every decision is the table layer's. It chooses the columns from a sample of each partition. Then the rows are
gathered into *shards* of whole sequences, and it reads each shard as it would a table in memory. The fit
itself runs on the caller, in the same native code as any other, and asks the workers for each E-step.
"""

from .collection import RemoteTable
from .dataset import RemoteData

__all__ = ["RemoteData", "RemoteTable"]
