"""A Signer whose key stays in AWS KMS. Copy it, or follow it for another KMS or an HSM.

    root = KmsSigner(boto3.client("kms"), "alias/agent-root")
    agent = trustlayer.Agent.create("worker", root=root)

The key's usage is SIGN_VERIFY and its spec ECC_NIST_P256 or ECC_NIST_EDWARDS25519. The caller
needs kms:GetPublicKey and kms:Sign. This is tested with boto3 against a local stand-in, and has
not been run against AWS.
"""

import hashlib

from botocore.exceptions import BotoCoreError, ClientError
from cryptography.hazmat.primitives.serialization import load_der_public_key

from trustlayer import Unavailable, did_key

MESSAGE_BYTES = 4096


class KmsSigner:
    """`client` is a boto3 KMS client, and `key` a key's id, ARN or alias."""

    def __init__(self, client, key):
        self._client = client
        public = _answer(client.get_public_key, KeyId=key)
        if public["KeyUsage"] != "SIGN_VERIFY":
            raise ValueError(f"the KMS key is for {public['KeyUsage']}, not SIGN_VERIFY")
        self.id = did_key(load_der_public_key(public["PublicKey"]))
        self._arn = public["KeyId"]  # an alias can be pointed at another key later
        self._is_p256 = public["KeySpec"] == "ECC_NIST_P256"

    def sign(self, data):
        if self._is_p256:  # ECDSA signs a digest anyway, so only that travels and any size fits
            message, kind, algorithm = hashlib.sha256(data).digest(), "DIGEST", "ECDSA_SHA_256"
        elif len(data) <= MESSAGE_BYTES:  # Ed25519ph takes a digest, but is another algorithm
            message, kind, algorithm = data, "RAW", "ED25519_SHA_512"
        else:
            raise ValueError(
                f"KMS signs at most {MESSAGE_BYTES} bytes with Ed25519, and this is {len(data)}; "
                "use a P-256 key"
            )
        request = {"Message": message, "MessageType": kind, "SigningAlgorithm": algorithm}
        return _answer(self._client.sign, KeyId=self._arn, **request)["Signature"]


def _answer(operation, **request):
    try:
        return operation(**request)
    except ClientError as error:
        raise Unavailable(f"KMS answered {error.response['Error'].get('Code')}") from error
    except BotoCoreError as error:
        raise Unavailable(f"KMS gave no answer ({type(error).__name__})") from error
