"""A first connection made by hand, because aiokafka's clients hide why theirs failed."""

import ssl

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from foldbox.schemas.errors import StoreError, Unavailable
from foldbox.streams.kafka.cluster import Cluster

_TIMEOUT_MS = 5000


async def check_login(cluster: Cluster) -> None:
    """Raises `StoreError` if a broker refuses us, and `Unavailable` if none can be reached."""
    options, security = cluster.client_options(), cluster.security
    try:
        hosts = collect_hosts(options.pop("bootstrap_servers"), randomize=False)
    except ValueError:
        raise StoreError(f"{cluster.brokers!r} is not a list of host:port addresses") from None
    causes = []
    for host, port, _ in hosts:
        try:
            connection = await create_conn(host, port, request_timeout_ms=_TIMEOUT_MS, **options)
            try:
                await connection.send(MetadataRequest([]))
            finally:
                connection.close()
            return
        except errors.SaslAuthenticationFailed as error:
            cause = f"Kafka at {host}:{port} refused the user {security.username!r}: {error}"
            raise StoreError(cause) from error
        except errors.UnsupportedSaslMechanismError as error:
            cause = f"Kafka at {host}:{port} does not offer logging in with {security.mechanism}"
            raise StoreError(cause) from error
        except ssl.SSLError as error:
            raise StoreError(f"TLS to Kafka at {host}:{port} failed: {error}") from error
        except (OSError, errors.KafkaError) as error:
            causes.append(f"{host}:{port} ({str(error) or 'no answer'})")
    raise Unavailable(
        f"no Kafka broker answers at {', '.join(causes)}. Check the address, and whether it "
        "expects TLS or a user name. `foldbox kafka` starts a local one."
    )
