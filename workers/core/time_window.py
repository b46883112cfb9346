"""A nightly window, such as 22:00-06:00, by the lab's wall clock."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Annotated

from pydantic import AfterValidator

_TIME_OF_DAY = r"\s*([01]?\d|2[0-4])(?:[:.h]([0-5]\d))?\s*"


def _parse(window: str) -> tuple[time, time]:
    if not (match := re.fullmatch(f"{_TIME_OF_DAY}(?:[-–]|to){_TIME_OF_DAY}", window)):
        raise ValueError("write it like 22:00-06:00")
    hour, minute, end_hour, end_minute = (int(number or 0) for number in match.groups())
    return time(hour % 24, minute), time(end_hour % 24, end_minute)


Window = Annotated[str, AfterValidator(lambda text: "{:%H:%M}-{:%H:%M}".format(*_parse(text)))]


def latest(window: str, now: float, zone: tzinfo) -> tuple[float, float]:
    """Return the start and end of the window that opened most recently, as Unix times.

    Equal start and end mean all day. When clocks change, a night is an hour longer or shorter.
    """
    opens, closes = _parse(window)

    def window_on(day: date) -> tuple[float, float]:
        start = datetime.combine(day, opens, zone).timestamp()
        end = datetime.combine(day + timedelta(closes <= opens), closes, zone).timestamp()
        return start, end if end > start else end + 3600  # it opened in a skipped hour

    today = datetime.fromtimestamp(now, zone).date()
    return window_on(today) if window_on(today)[0] <= now else window_on(today - timedelta(1))
