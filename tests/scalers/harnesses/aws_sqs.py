"""moto's imitation of SQS, behind a check of the signature. Its counts are exact at once."""

import contextlib

import boto3

from tests.scalers.stand_in import StandIn
from tests.support.aws import AwsFront
from tests.support.servers import Moto


@contextlib.contextmanager
def moto(folder):
    with Moto(folder) as server:
        yield server.url, boto3.client("sqs", "eu-west-1", endpoint_url=server.url)


class Sqs(StandIn):
    type = "aws-sqs-queue"
    server = staticmethod(moto)
    tells_held = signs_with_token = True

    async def listen(self):
        moto_url, self.client = self.server
        self.answer = AwsFront(moto_url, "eu-west-1", {"AKIDEXAMPLE": ("a-token", "")}).answer
        self.url = self.client.create_queue(QueueName=self.name)["QueueUrl"]
        return await super().listen()

    def metadata(self, port):
        endpoint = f"http://127.0.0.1:{port}"
        return {"queueURL": self.url, "awsRegion": "eu-west-1", "awsEndpoint": endpoint}

    async def add(self, n, **options):
        for _ in range(n):
            self.client.send_message(QueueUrl=self.url, MessageBody="work", **options)

    async def take(self, n):
        got = self.client.receive_message(
            QueueUrl=self.url, MaxNumberOfMessages=n, VisibilityTimeout=600
        )
        assert len(got["Messages"]) == n
