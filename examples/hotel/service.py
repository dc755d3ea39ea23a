"""An application that calls the generated modules with its own classes."""

import asyncio
from dataclasses import dataclass
from datetime import date
from functools import partial

from .common import Room
from .quotes import Quote, quote, quote_trace


@dataclass
class Traveller:
    name: str
    born: date


@dataclass
class Reservation:
    customer_id: int
    room: Room
    arrival: date
    nights: int
    guests: list[Traveller]


async def fetch_past_stays(customer_id: int) -> int:
    """Stands in for a request to the loyalty service."""
    print(f"asking the loyalty service about customer {customer_id}")
    await asyncio.sleep(0.01)
    return {1: 12}.get(customer_id, 0)


async def price_reservation(reservation: Reservation) -> Quote:
    return await quote(reservation, partial(fetch_past_stays, reservation.customer_id))


async def print_audit_trail(reservation: Reservation) -> None:
    past_stays = partial(fetch_past_stays, reservation.customer_id)
    result, steps = await quote_trace(reservation, past_stays)
    rules = ", ".join(f"{step.table}: {step.rule}" for step in steps)
    print(f"{result.price} by {rules}")


async def main() -> None:
    guests = [Traveller("Ada", date(1990, 3, 1)), Traveller("Bo", date(2020, 9, 9))]
    weekend = Reservation(1, Room.FAMILY, date(2030, 7, 5), 2, guests)
    holiday = Reservation(2, Room.STANDARD, date(2030, 10, 1), 7, guests)
    for result in await asyncio.gather(*map(price_reservation, [weekend, holiday])):
        print(f"{result.price} plus {result.tourist_tax} tax")
    await print_audit_trail(weekend)


if __name__ == "__main__":
    asyncio.run(main())
