"""Short jobs whose answers can be checked: read one field out of a sentence."""

import itertools
import random
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

PEOPLE = [
    "Alice",
    "Bruno",
    "Carla",
    "David",
    "Elena",
    "Frank",
    "Grace",
    "Henry",
    "Irene",
    "James",
    "Karen",
    "Louis",
]
CITIES = [
    "Paris",
    "Berlin",
    "Madrid",
    "Tokyo",
    "Dublin",
    "Vienna",
    "Boston",
    "Sydney",
    "Cairo",
    "Oslo",
    "Lima",
    "Rome",
]
ITEMS = ["lamps", "chairs", "books", "plates", "shirts", "clocks", "tables", "phones"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
QUESTIONS = {
    "sender": "Who sent them?",
    "receiver": "Who received them?",
    "origin": "From which city?",
    "destination": "To which city?",
    "item": "What was sent?",
    "day": "On which day?",
}
SENTENCE = (
    "Order {order}: on {day}, {sender} sent {count} {item} "
    "from {origin} to {receiver} in {destination}."
)
EXAMPLES = [
    {"role": "system", "content": "Answer with one word from the text."},
    {"role": "user", "content": "Tom painted the door green.\nWhich colour?"},
    {"role": "assistant", "content": "green"},
    {"role": "user", "content": "The cat of Nina sleeps in the garden.\nWhose cat?"},
    {"role": "assistant", "content": "Nina"},
]


@dataclass(frozen=True)
class Job:
    id: str
    sentence: str
    field: str
    expected: str

    @property
    def messages(self) -> list[Any]:
        return [*EXAMPLES, {"role": "user", "content": f"{self.sentence}\n{QUESTIONS[self.field]}"}]

    def is_answered_by(self, reply: str) -> bool:
        """By its first word; letter case and digits ("12 lamps") are ignored."""
        return re.findall(r"[a-z]+", reply.lower())[:1] == [self.expected.lower()]


def numbered(number: int) -> Job:
    draw = random.Random(number)
    facts = {"item": draw.choice(ITEMS), "day": draw.choice(DAYS)}
    facts["sender"], facts["receiver"] = draw.sample(PEOPLE, 2)
    facts["origin"], facts["destination"] = draw.sample(CITIES, 2)
    order, count = draw.randrange(10000, 100000), draw.randrange(10, 100)
    field = draw.choice(list(QUESTIONS))
    sentence = SENTENCE.format(order=order, count=count, **facts)
    return Job(f"order-{number}", sentence, field, facts[field])


def asking_for(fields: Collection[str]) -> Iterator[Job]:
    """Without end, and the same every time."""
    return (job for job in map(numbered, itertools.count()) if job.field in fields)
