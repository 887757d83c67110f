"""TLS, SASL and ACLs, on a broker of its own that demands all three."""

import dataclasses
import itertools
import shlex

import pytest
import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

import foldbox
from foldbox.broker import LocalKafka, free_ports
from foldbox.schemas.errors import StoreError
from foldbox.streams.kafka.cluster import Cluster, Security
from foldbox.streams.kafka.topics import administer
from support.hosts import run_cli
from support.kafka import add, eventually, members, publish, running

MODULES = "org.apache.kafka.common.security"


def keystore(authority):
    """Kafka takes a PEM key only as PKCS #8."""
    leaf = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return pem + leaf.cert_chain_pems[0].bytes()


def follow(script, address):
    """Do what the lines of `foldbox topics` say, with an admin client that is not ours."""
    client = admin.AdminClient({"bootstrap.servers": address})
    for tool, *words in map(shlex.split, script.splitlines()):
        pairs = list(itertools.pairwise(words))
        option = dict(pairs)
        if tool == "kafka-topics.sh":
            config = dict(value.split("=") for name, value in pairs if name == "--config")
            counts = int(option["--partitions"]), int(option["--replication-factor"])
            done = client.create_topics([admin.NewTopic(option["--topic"], *counts, config=config)])
        else:
            (kind,) = {"--topic", "--group", "--transactional-id"} & option.keys()
            resource = kind[2:].replace("-", "_"), option[kind], option["--resource-pattern-type"]
            done = client.create_acls(
                [
                    admin.AclBinding(
                        *resource, option["--allow-principal"], "*", operation, "allow"
                    )
                    for name, value in pairs
                    if name == "--operation"
                    for operation in [value.replace("Configs", "_configs")]
                ]
            )
        for each in done.values():
            each.result()


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("guarded"), trustme.CA()
    plain, secure = free_ports(2)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "broker.pem").write_bytes(keystore(authority))
    settings = {
        "listeners": f"SASL_SSL://127.0.0.1:{secure}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            f"{MODULES}.scram.ScramLoginModule required;"
        ),
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_shop="right";'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    user = ["--add-scram", "SCRAM-SHA-512=[name=shop,password=right]"]
    with LocalKafka(folder, [plain], settings, user) as kafka:
        options = "--user", "shop", "--partitions", "1", "--replicas", "1"
        for namespace in "foldbox", "copy":
            follow(run_cli("topics", "--namespace", namespace, *options).stdout, kafka.address)
        security = Security(ca_file=folder / "ca.pem", username="shop", password="right")
        yield Cluster(f"127.0.0.1:{secure}", security=security)
        kafka.brokers[0].stop(gently=False)


def changed(cluster, **changes):
    return dataclasses.replace(cluster, security=dataclasses.replace(cluster.security, **changes))


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
async def test_a_worker_runs_over_tls_with_only_the_printed_rights(tmp_path, guarded, mechanism):
    cluster = changed(guarded, mechanism=mechanism)
    async with running(tmp_path, cluster) as host:
        await add(host, mechanism, "sent", id="a")
        await publish(cluster, {"op": "set.add", "key": mechanism, "element": "published"})
        assert await members(host, mechanism) == ["published", "sent"]
        await eventually(lambda: host.owners[0].tally.commands == 2)
        assert await host._link.is_assigned(0)
        assert host.owners[0].tally.restarts == 0


@pytest.mark.parametrize("format", ["json", "avro"])
async def test_a_publisher_and_a_view_log_in_too(tmp_path, guarded, format):
    brokers, security = guarded.brokers, guarded.security
    async with (
        running(tmp_path, guarded),
        foldbox.AsyncPublisher(brokers, security=security, format=format) as publisher,
    ):
        assert (await publisher.set(format).add("tea")).outcome == "applied"
        async with foldbox.AsyncView(brokers, security=security, tables="sets") as view:
            await eventually(lambda: view.set(format).contains("tea"))


@pytest.mark.parametrize("client", [foldbox.Publisher, foldbox.View])
def test_a_publisher_or_a_view_names_the_cause_of_a_failed_login(guarded, client):
    with pytest.raises(StoreError, match="refused the user 'shop'"):
        client(guarded.brokers, security=changed(guarded, password="wrong").security)


async def test_the_operators_tools_need_only_the_printed_rights(tmp_path, guarded):
    def tool(*arguments):
        login = "--kafka-ca", guarded.security.ca_file, "--kafka-username", "shop"
        done = run_cli(
            *arguments, "--brokers", guarded.brokers, *login, "--kafka-password", "right"
        )
        assert done.returncode == 0, done.stderr

    async with running(tmp_path / "old", guarded) as host:
        await add(host, "cart", "tea")
    tool("trim", "--keep", "0")
    tool("verify")
    tool("export", tmp_path / "export")
    tool("import", tmp_path / "export", "--namespace", "copy")
    async with running(tmp_path / "new", dataclasses.replace(guarded, namespace="copy")) as host:
        assert await members(host, "cart") == ["tea"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"password": "wrong"}, r"refused the user 'shop'.*invalid credentials"),
        ({"password": "wrong", "mechanism": "PLAIN"}, r"refused the user 'shop'.*password"),
        ({"mechanism": "SCRAM-SHA-256"}, "does not offer logging in with SCRAM-SHA-256"),
        ({"ca_file": None, "tls": True}, r"TLS to Kafka .* certificate verify failed"),
    ],
)
async def test_a_failed_login_names_its_cause(guarded, changes, cause):
    with pytest.raises(StoreError, match=cause):
        async with administer(changed(guarded, **changes)):
            pass


async def test_topics_that_may_not_be_created_point_to_the_command_that_prints_them(guarded):
    async with administer(dataclasses.replace(guarded, namespace="other")) as topics:
        with pytest.raises(StoreError, match=r"cannot be created.*`foldbox topics`"):
            await topics.ensure()
