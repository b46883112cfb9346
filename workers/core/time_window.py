"""A nightly window, such as 22:00-06:00, by the lab's wall clock."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Annotated

from pydantic import AfterValidator

_CLOCK = r"\s*([01]?\d|2[0-4])(?:[:.h]([0-5]\d))?\s*"


def _times(window: str) -> tuple[time, time]:
    if not (found := re.fullmatch(f"{_CLOCK}(?:[-–]|to){_CLOCK}", window)):
        raise ValueError("write it like 22:00-06:00")
    hour, minute, last_hour, last_minute = (int(number or 0) for number in found.groups())
    return time(hour % 24, minute), time(last_hour % 24, last_minute)


Window = Annotated[str, AfterValidator(lambda text: "{:%H:%M}-{:%H:%M}".format(*_times(text)))]


def latest(window: str, now: float, zone: tzinfo) -> tuple[float, float]:
    """When the window last opened, and when it then closes, in seconds since 1970.

    Equal times mean all day. When clocks change, a night is an hour longer or shorter.
    """
    opens, closes = _times(window)

    def on(day: date) -> tuple[float, float]:
        start = datetime.combine(day, opens, zone).timestamp()
        end = datetime.combine(day + timedelta(closes <= opens), closes, zone).timestamp()
        return start, end if end > start else end + 3600  # it began in the hour that was skipped

    today = datetime.fromtimestamp(now, zone).date()
    return on(today) if on(today)[0] <= now else on(today - timedelta(1))
