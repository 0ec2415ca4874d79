"""One broker with an authorizer, and a listener for each kind of security."""

import subprocess
from contextlib import closing

from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from tests.broker import Broker, free_port
from tests.fixtures_kafka import until

PASSWORD, KEY_PASSWORD = "pässword-4 streamkm", "key-secret-5"
_LOGIN = "org.apache.kafka.common.security"
_LISTENERS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "SASL": "SASL_SSL",
    "CLEAR": "SASL_PLAINTEXT",
    "ASTRAY": "PLAINTEXT",
}


class SecuredBroker(Broker):
    """Clients of the plain listener may do anything. Others are users `streamkm` and `operator`."""

    def __init__(self, folder):
        _certify(folder, "authority")
        _certify(folder, "broker", "authority", "-addext", "subjectAltName=IP:127.0.0.1")
        _certify(folder, "client", "authority", "-passout", f"pass:{KEY_PASSWORD}")
        _certify(folder, "stranger")
        (folder / "store.pem").write_text(
            "".join((folder / f"broker.{end}").read_text() for end in ("key", "pem"))
        )
        escaped = PASSWORD.replace("ä", r"\u00e4")
        users = f'user_streamkm="{escaped}" user_operator="{escaped}"'
        logins = {
            "plain": f"{_LOGIN}.plain.PlainLoginModule required {users};",
            "scram-sha-256": f"{_LOGIN}.scram.ScramLoginModule required;",
            "scram-sha-512": f"{_LOGIN}.scram.ScramLoginModule required;",
            "oauthbearer": f"{_LOGIN}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";',
        }
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "store.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "authority.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": ",".join(logins).upper(),
            **{f"listener.name.sasl.{name}.sasl.jaas.config": login for name, login in logins.items()},
            "listener.name.clear.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.clear.plain.sasl.jaas.config": logins["plain"],
            "connections.max.reauth.ms": 3000,
            "num.network.threads": 1,
        }
        super().__init__(folder, properties=properties, listeners=_LISTENERS)
        # One listener advertises an address that clients cannot reach, as a container's often does.
        advertised = self.addresses | {"ASTRAY": f"127.0.0.1:{free_port()}"}
        self.properties["advertised.listeners"] = ",".join(map("://".join, advertised.items()))

    def start(self):
        super().start()
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            for mechanism in "SCRAM-SHA-256", "SCRAM-SHA-512":
                admin.alter_user_scram_credentials(
                    [UserScramCredentialUpsertion("streamkm", mechanism, PASSWORD)]
                )

    def allow(self, user, *grants):
        """Each grant is (operation, resource type, name); a name that ends in `*` is a prefix."""
        acls = [_acl(user, *grant) for grant in grants]
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            assert not admin.create_acls(acls)["failed"]
            until(lambda: admin.describe_acls(acls[-1])[0])

    def revoke(self, user, grant):
        acl = _acl(user, *grant)
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            admin.delete_acls([acl])
            until(lambda: not admin.describe_acls(acl)[0])


def _acl(user, operation, kind, name):
    matching = ACLResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"]
    pattern = ResourcePattern(ResourceType[kind.upper().replace(" ", "_")], name.rstrip("*"), matching)
    operation = ACLOperation[operation.replace("Configs", "_configs").upper()]
    return ACL(f"User:{user}", "*", operation, ACLPermissionType.ALLOW, pattern)


def _certify(folder, name, signer=None, *options):
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-days",
        "2",
    ]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
    command += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"] if signer else []
    command += [] if "-passout" in options else ["-nodes"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
