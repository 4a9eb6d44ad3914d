"""The shards of a Kinesis stream or a DynamoDB stream, which each need a reader."""

from __future__ import annotations

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec

from jobtide.scalers.aws.base import AwsSettings, AwsTrigger, Service
from jobtide.scalers.aws.dynamodb import DYNAMODB
from jobtide.triggers import Key, Reading, Target, TriggerError
from jobtide.triggers.settings import WholeActivation

_KINESIS = Service("KINESIS", "kinesis", "Kinesis_20131202", "kinesis", "1.1")
_STREAMS = Service("DYNAMODB_STREAMS", "streams.dynamodb", "DynamoDBStreams_20120810", "dynamodb")
# Of up to 100 shards each.
_MOST_PAGES = 100


class ShardSettings(AwsSettings, frozen=True, kw_only=True):
    is_level = True
    held_in_count = True

    shard_count: Annotated[Target, Key("How many shards one Job reads.")] = 2
    activation_shard_count: WholeActivation = 0


class KinesisSettings(ShardSettings, frozen=True, kw_only=True):
    services = (_KINESIS,)

    stream_name: Annotated[str, Key("The stream.")]


class TableStreamSettings(ShardSettings, frozen=True, kw_only=True):
    services = (DYNAMODB, _STREAMS)

    table_name: Annotated[str, Key("The table whose stream is read.")]


ShardSettingsT = TypeVar("ShardSettingsT", bound=ShardSettings)


class _Shards(AwsTrigger[ShardSettingsT]):
    # An account may ask 10 or 20 times a second, and the streams' readers need that too.
    min_interval_s = 5.0

    @abstractmethod
    async def count(self) -> int: ...

    async def read(self) -> Reading:
        count, age_s = await self.quota.ask(self.count, every_s=self.min_interval_s)
        return self.settings.reading(count, stale_s=age_s)


class _Summary(msgspec.Struct, rename="pascal"):
    open_shard_count: int


class _SummaryReply(msgspec.Struct, rename="pascal"):
    stream_description_summary: _Summary


class KinesisStream(_Shards[KinesisSettings]):
    """Counts the open shards."""

    settings_type = KinesisSettings
    scaler_name = "awsKinesisStreamScaler"
    metric_format = "aws-kinesis-{stream_name}"
    advice: ClassVar = {
        ("ResourceNotFound",): "the stream does not exist; check streamName and awsRegion"
    }

    async def count(self) -> int:
        request = {"StreamName": self.settings.stream_name}
        reply = await self.call(_KINESIS, "DescribeStreamSummary", request, _SummaryReply)
        return reply.stream_description_summary.open_shard_count


class _Table(msgspec.Struct, rename="pascal"):
    latest_stream_arn: str = ""


class _TableReply(msgspec.Struct, rename="pascal"):
    table: _Table


class _Stream(msgspec.Struct, rename="pascal"):
    shards: list[Any]
    last_evaluated_shard_id: str | None = None


class _StreamReply(msgspec.Struct, rename="pascal"):
    stream_description: _Stream


class DynamoDbStream(_Shards[TableStreamSettings]):
    """Counts the shards, with the closed ones, which hold records for another day."""

    settings_type = TableStreamSettings
    scaler_name = "awsDynamoDBStreamsScaler"
    metric_format = "aws-dynamodb-streams-{table_name}"
    deadline_timeouts = 10
    advice: ClassVar = {
        ("ResourceNotFound",): "the table or its stream does not exist; check tableName"
    }

    async def count(self) -> int:
        # A stream that is turned off and on again has a new ARN.
        request = {"TableName": self.settings.table_name}
        table = (await self.call(DYNAMODB, "DescribeTable", request, _TableReply)).table
        if not table.latest_stream_arn:
            raise TriggerError("the table has no stream; turn it on", key="tableName")
        request, count = {"StreamArn": table.latest_stream_arn}, 0
        for _ in range(_MOST_PAGES):
            reply = await self.call(_STREAMS, "DescribeStream", request, _StreamReply)
            count += len(reply.stream_description.shards)
            if not (last := reply.stream_description.last_evaluated_shard_id):
                return count
            request["ExclusiveStartShardId"] = last
        raise TriggerError(f"the stream's shards fill over {_MOST_PAGES} pages")
