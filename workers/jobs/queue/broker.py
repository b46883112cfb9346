"""The Celery app. Its only message wakes a worker, which then finds its work in the database."""

import logging
from collections.abc import Mapping

from celery import Celery
from kombu import Queue

from workers.catalogue import QUEUES
from workers.settings import Settings

log = logging.getLogger(__name__)

WAKE = "gametrics.wake"


def celery_app(settings: Settings) -> Celery:
    app = Celery("gametrics", broker=settings.broker, set_as_current=False)
    app.conf.update(
        task_queues=[Queue(name, routing_key=name) for name in QUEUES],
        task_default_queue=QUEUES[0],
        task_ignore_result=True,
        accept_content=["json"],
        # Messages are acknowledged early. A lost one costs nothing, as the scheduler sends more.
        task_acks_late=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
    )
    return app


def wake(app: Celery, counts: Mapping[str, int], replace: bool = False) -> None:
    """Send `counts[queue]` wake-up messages to each queue. `replace` first purges unread ones.

    A broker that is down is no error: the work is in the database, and the scheduler tries again.
    """
    timeouts = {"socket_timeout": 2, "socket_connect_timeout": 2}
    options = {"max_retries": 0, **(timeouts if app.conf.broker_url.startswith("redis") else {})}
    try:
        with app.connection_for_write(transport_options=options) as connection:
            for queue, count in counts.items():
                if replace:
                    Queue(queue, channel=connection.default_channel).purge()
                for _ in range(count):
                    app.send_task(WAKE, queue=queue, connection=connection, retry=False)
    except Exception as error:  # Kombu passes on the exceptions of each transport unwrapped
        log.warning("The broker could not be reached: %s", error)
