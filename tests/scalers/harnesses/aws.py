"""moto's imitation of AWS, behind a check of the signature. Its counts are exact at once."""

import contextlib
import functools
import json
import re
import time
import uuid
from typing import ClassVar

import boto3

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.support.aws import AwsFront
from tests.support.servers import Moto

REGION = "eu-west-1"


@contextlib.contextmanager
def moto(folder):
    with Moto(folder) as server:
        client = functools.partial(boto3.client, region_name=REGION, endpoint_url=server.url)
        yield server.url, functools.cache(client)


class Aws(StandIn):
    server = staticmethod(moto)
    signs_with_token = True
    service = None

    async def listen(self):
        self.front = AwsFront(self.server[0], REGION, {"AKIDEXAMPLE": ("a-token", "")})
        self.client = self.server[1](self.service)
        self.keys = self.create() | {"awsRegion": REGION}
        return await super().listen()

    def create(self):
        """Makes the queue, and returns the keys that name it."""
        raise NotImplementedError

    async def _handle(self, request):
        await request.read()  # So that a test can look at the body later.
        return await super()._handle(request)

    async def answer(self, request):
        return await self.front.answer(request)

    def metadata(self, port):
        return self.keys | {"awsEndpoint": f"http://127.0.0.1:{port}"}


class Sqs(Aws):
    type = "aws-sqs-queue"
    service = "sqs"
    tells_held = True
    parity_differences: ClassVar = {
        "only jobtide sends body.AttributeNames=": "jobtide always asks for all three counts.",
    }

    def create(self):
        self.url = self.client.create_queue(QueueName=self.name)["QueueUrl"]
        return {"queueURL": self.url}

    async def add(self, n, **options):
        for _ in range(n):
            self.client.send_message(QueueUrl=self.url, MessageBody="work", **options)

    async def take(self, n):
        got = self.client.receive_message(
            QueueUrl=self.url, MaxNumberOfMessages=n, VisibilityTimeout=600
        )
        assert len(got["Messages"]) == n

    def parity_normalise(self, text):
        return re.sub(r"AttributeNames\.\d", "AttributeNames", text)

    async def parity_cases(self):
        yield Case("activation", {"activationQueueLength": 3, "queueLength": 2})
        await self.take(1)
        await self.add(2, DelaySeconds=600)
        yield Case("not in flight", {"scaleOnInFlight": False})
        yield Case("delayed", {"scaleOnDelayed": True})
        yield Case("by name", {"queueURL": self.name})
        no_keys = dict.fromkeys(["awsAccessKeyID", "awsSecretAccessKey"])
        from_env = {"awsAccessKeyIDFromEnv": "ID", "awsSecretAccessKeyFromEnv": "KEY"}
        yield Case("from variables", from_env, no_keys, env={"ID": "AKIDEXAMPLE", "KEY": "a-token"})
        yield Case("pod identity", parameters=no_keys, identity="aws")
        yield Case("no such queue", {"queueURL": f"{self.url}-none"}, fails=True)


class CloudWatch(Aws):
    type = "aws-cloudwatch"
    service = "cloudwatch"
    includes_held = None
    parity_differences: ClassVar = {
        "asks POST *GetMetricData": "jobtide speaks CloudWatch's JSON, and KEDA its CBOR.",
    }

    def create(self):
        # One time for all points, so that they share a period. That period has ended.
        self.at = time.time() - 3600
        return {
            "namespace": "Work",
            "metricName": self.name,
            "dimensionName": "Queue;Stage",
            "dimensionValue": "work;live",
            "metricStat": "Sum",
            "metricCollectionTime": 7200,
            "targetMetricValue": 1,
            "minMetricValue": 0,
        }

    async def parity_cases(self):
        await self.add(9, at=self.at - 900)
        await self.add(4)
        yield Case("statistic", {"metricStat": "Maximum", "activationTargetMetricValue": 4})
        yield Case("offset", {"metricEndTimeOffset": 4080, "metricStatPeriod": 60})
        yield Case("minimum", {"metricUnit": "Bytes", "minMetricValue": 1.5})
        yield Case("no point", {"metricUnit": "Bytes", "ignoreNullValues": "false"}, fails=True)

    async def add(self, n, *, at=None, queue="work"):
        dimensions = [{"Name": "Queue", "Value": queue}, {"Name": "Stage", "Value": "live"}]
        point = {"MetricName": self.name, "Dimensions": dimensions, "Value": n}
        self.client.put_metric_data(
            Namespace="Work", MetricData=[point | {"Timestamp": at or self.at}]
        )


class DynamoDb(Aws):
    type = "aws-dynamodb"
    service = "dynamodb"
    includes_held = None
    parity_differences: ClassVar = {
        "Select=COUNT": "jobtide asks for the count alone, and not for the items.",
        "pages: ": "KEDA counts only the first megabyte.",
    }

    def create(self, **options):
        keys = {"state": "HASH", "id": "RANGE"}
        self.client.create_table(
            TableName=self.name,
            KeySchema=[{"AttributeName": name, "KeyType": kind} for name, kind in keys.items()],
            AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in keys],
            BillingMode="PAY_PER_REQUEST",
            **options,
        )
        return {
            "tableName": self.name,
            "keyConditionExpression": "#state = :state",
            "expressionAttributeNames": '{"#state": "state"}',
            "expressionAttributeValues": '{":state": {"S": "new"}}',
            "targetValue": 1,
        }

    async def parity_cases(self):
        await self.add(2, mark={"B": b"plain"})
        values = '{":state": {"S": "new"}, ":mark": {"B": "plain"}}'
        picks = {"filterExpression": "mark = :mark", "expressionAttributeValues": values}
        yield Case("filter", picks | {"activationTargetValue": 2})
        await self.add(4, padding={"S": "x" * 350_000})
        yield Case("pages")

    async def add(self, n, **attributes):
        for _ in range(n):
            item = {"state": {"S": "new"}, "id": {"S": uuid.uuid4().hex}} | attributes
            self.client.put_item(TableName=self.name, Item=item)


class Shards(Aws):
    """moto's streams cannot have any number of shards, so its replies get `shards` of them."""

    shards = 0

    async def answer(self, request):
        reply = await super().answer(request)
        if reply.status == 200 and self.shards is not None:
            document = json.loads(reply.text)
            self.put_shards(document, await request.json())
            return document
        return reply

    async def add(self, n):
        self.shards += n

    async def parity_cases(self):
        self.shards = 250
        yield Case("many", {"shardCount": 7, "activationShardCount": 250})


class Kinesis(Shards):
    type = "aws-kinesis-stream"
    service = "kinesis"

    def create(self):
        self.client.create_stream(StreamName=self.name, ShardCount=2)
        return {"streamName": self.name}

    def put_shards(self, document, asked):
        document["StreamDescriptionSummary"]["OpenShardCount"] = self.shards


class DynamoDbStream(Shards):
    type = "aws-dynamodb-streams"
    service = "dynamodb"

    def create(self):
        stream = {"StreamEnabled": True, "StreamViewType": "KEYS_ONLY"}
        DynamoDb.create(self, StreamSpecification=stream)
        return {"tableName": self.name}

    def put_shards(self, document, asked):
        """DescribeStream gives at most 100 shards, from after ExclusiveStartShardId."""
        if stream := document.get("StreamDescription"):
            names = (f"shardId-{n:020}-0123abcd" for n in range(self.shards))
            left = [name for name in names if name > asked.get("ExclusiveStartShardId", "")]
            stream["Shards"] = [{"ShardId": name} for name in left[:100]]
            stream["LastEvaluatedShardId"] = left[99] if left[100:] else None
