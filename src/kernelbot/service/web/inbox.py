"""Stores deliveries. Those that arrive together share one transaction, and so one wait for the disk."""

import threading
import time
from collections import deque
from dataclasses import dataclass

from sqlalchemy import select

from kernelbot.service.context import Service
from kernelbot.service.store.tables import Delivery
from kernelbot.service.web.deliveries import Webhook


@dataclass
class _Letter:
    id: str
    event: Webhook
    stored: bool = False


class Inbox:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: deque[_Letter] = deque()
        self._turn = threading.Lock()

    def store(self, delivery: str, event: Webhook) -> None:
        """Returns once the delivery's id and its work are on disk. If another's batch fails, it gets its own try."""
        self._waiting.append(letter := _Letter(delivery, event))
        with self._turn:
            if not letter.stored:
                self._store_waiting(letter)

    def _store_waiting(self, own: _Letter) -> None:
        batch = [*(self._waiting.popleft() for _ in range(len(self._waiting))), own]
        with self._service.database.write() as session:
            events = {letter.id: letter.event for letter in batch}
            for repeated in session.scalars(select(Delivery.id).where(Delivery.id.in_(events))):
                del events[repeated]
            session.add_all(Delivery(id=delivery, received=time.time()) for delivery in events)
            for delivery, event in events.items():
                event.apply(session, self._service.config, delivery)
        for letter in batch:
            letter.stored = True
