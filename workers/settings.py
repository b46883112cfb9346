"""A server's settings. Each is read from an environment variable, such as GAMETRICS_PORT."""

from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from tzlocal import get_localzone_name

from workers.core.time_window import Window


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GAMETRICS_", env_ignore_empty=True)

    data: Path = Path("~/gametrics-data")
    database_url: str | None = None
    broker_url: str | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    processes: int | None = Field(None, ge=1)
    lease_seconds: float = Field(20, ge=3)
    stall_seconds: float = Field(900, gt=0)
    public_url: Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")] | None = None
    proxies: int = Field(0, ge=0)
    time_zone: ZoneInfo = Field(default_factory=lambda: ZoneInfo(get_localzone_name() or "UTC"))
    night: Window = "20:00-06:00"
    settle_seconds: float = Field(120, ge=0)
    upload_days: float = Field(7, gt=0)
    smtp_url: Annotated[str, Field(pattern=r"^smtps?://")] | None = None
    mail_from: str = "gametrics@localhost"

    @field_validator("data")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data / 'gametrics.db'}"

    @property
    def broker(self) -> str:
        return self.broker_url or f"sqla+sqlite:///{self.data / 'broker.db'}"

    def as_environment(self) -> dict[str, str]:
        values = self.model_dump(exclude_none=True)
        return {f"GAMETRICS_{name.upper()}": str(value) for name, value in values.items()}
