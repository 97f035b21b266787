"""Calls a server: finds or starts it, retries, and receives its batches."""

from .attempts import RETRIABLE, Attempts, start_timeout, stop_event
from .batches import GrpcBatch, ServedBatch, SharedBatch
from .calls import JSON
from .credentials import TLS, Credentials
from .endpoints import Endpoints
from .holds import Hold, end_holds_on
from .server import Location, Server, Servers, local_path
from .shared_memory import ring
