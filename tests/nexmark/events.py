"""Seeded events of an auction site, in Nexmark's proportions: 1 person and 3 auctions to 46 bids."""

import random
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

type Event = dict[str, Any]

FIRST_ID = 1000
# Each lasts 80 s. They cross the hours at which q14's time of day changes, and midnight.
BURSTS = [int(datetime(2026, 3, 1, hour, 59, 20, tzinfo=UTC).timestamp()) * 1000 for hour in (6, 7, 18, 19, 23)]
BURST_MS = 80_000
# Every window that ends by this time is closed by the bids after it.
CLOSED_BY = BURSTS[-1] + BURST_MS + 30_000
STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"]
LARGE_CHANNELS = ["Google", "Facebook", "Baidu", "Apple"]


@dataclass
class Site:
    rng: random.Random
    persons: list[Event] = field(default_factory=list)
    auctions: list[Event] = field(default_factory=list)
    bids: list[Event] = field(default_factory=list)
    expiries: set[int] = field(default_factory=set)

    def text(self, least: int, most: int) -> str:
        return "".join(self.rng.choices(string.ascii_lowercase, k=self.rng.randint(least, most)))

    def price(self) -> int:
        """From 100 to 100 million. One in five is round, so that bids tie."""
        exponent = self.rng.uniform(2, 8)
        return int(10 ** (round(exponent) if self.rng.random() < 0.2 else exponent))

    def pick(self, known: list[Event], hot_share: float) -> int:
        """A hot id, or a recent one, or one that is still to come."""
        if self.rng.random() < hot_share:
            return FIRST_ID + len(known) // 25 * 25
        return FIRST_ID + self.rng.randint(max(0, len(known) - 40), len(known) + 3)

    def add_person(self, now: int) -> None:
        self.persons.append(
            {
                "id": FIRST_ID + len(self.persons),
                "name": self.text(3, 9).title(),
                "emailAddress": f"{self.text(3, 7)}@example.com",
                "creditCard": str(self.rng.randrange(10**15, 10**16)),
                "city": self.text(4, 8).title(),
                "state": self.rng.choice(STATES),
                "dateTime": now,
                "extra": self.text(0, 20),
            }
        )

    def add_auction(self, now: int, typical_ms: int) -> None:
        expires = now + self.rng.randint(1, 2 * typical_ms)
        while expires in self.expiries:  # Otherwise q6's "last ten" could have two right answers.
            expires += 1
        self.expiries.add(expires)
        self.auctions.append(
            {
                "id": FIRST_ID + len(self.auctions),
                "itemName": self.text(3, 12),
                "description": self.text(10, 40),
                "initialBid": self.price(),
                "reserve": self.price(),
                "dateTime": now,
                "expires": expires,
                "seller": self.pick(self.persons, 0.6),
                "category": self.rng.randint(10, 14),
                "extra": self.text(0, 20),
            }
        )

    def add_bid(self, now: int, auction: int | None = None) -> None:
        channel = self.rng.choice(LARGE_CHANNELS) if self.rng.random() < 0.5 else f"channel-{self.rng.randrange(200)}"
        url = f"https://example.com/{self.text(2, 5)}/{self.text(2, 5)}/{self.text(2, 5)}/item.htm?query=1"
        if self.rng.random() < 0.8:
            url += f"&channel_id={self.rng.randrange(10**6)}" + self.rng.choice(["", "&page=2"])
        self.bids.append(
            {
                "auction": auction or self.pick(self.auctions, 0.1),
                "bidder": self.pick(self.persons, 0.5),
                "price": self.price(),
                "channel": channel,
                "url": url,
                "dateTime": now,
                "extra": self.text(0, 30),
            }
        )


def generate(events: int, seed: int) -> Site:
    """In time order, with ties."""
    site = Site(random.Random(seed))
    per_burst = events // len(BURSTS)
    auction_ms = 400 * BURST_MS // per_burst
    kinds: list[Callable[[int], None]] = [site.add_person]
    kinds += [lambda now: site.add_auction(now, auction_ms)] * 3 + [site.add_bid] * 46
    for start in BURSTS:
        for number, after in enumerate(sorted(site.rng.randrange(BURST_MS // 20) * 20 for _ in range(per_burst))):
            kinds[number % len(kinds)](start + after)
    # A few more in every partition. q5 has two suppressions in a row, and each needs a later record.
    for minute in (1, 2, 3):
        for auction in range(FIRST_ID, FIRST_ID + 32):
            site.add_bid(CLOSED_BY + minute * 60_000, auction)
    return site
