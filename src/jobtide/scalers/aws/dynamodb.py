"""Amazon DynamoDB: the items that a query finds."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import msgspec

from jobtide.scalers.aws.base import AwsSettings, AwsTrigger, Service
from jobtide.triggers import Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import WholeActivation

DYNAMODB = Service("DYNAMODB", "dynamodb", "DynamoDB_20120810", "dynamodb")
# A page reads up to 1 MB of the table, and uses up read capacity that the workers need.
_MOST_PAGES = 10
_BY_KEYS = "pick the items by their keys, with an index if need be"
_CUT_SHORT = f"Counting stopped after {_MOST_PAGES} MB. To count all, {_BY_KEYS}."


class DynamoDbSettings(AwsSettings, frozen=True, kw_only=True):
    services = (DYNAMODB,)

    table_name: Annotated[str, Key("The table.")]
    key_condition_expression: Annotated[str, Key("Picks items by their keys, as #state = :state.")]
    expression_attribute_values: Annotated[str, Key('As JSON: {":state": {"S": "new"}}.')]
    target_value: Annotated[Target, Key("How many items one Job takes.")]
    activation_target_value: WholeActivation = 0
    expression_attribute_names: Annotated[str, Key('As JSON: {"#state": "state"}.')] = "{}"
    filter_expression: Annotated[str, Key("Picks among those items.")] = ""
    index_name: Annotated[str, Key("A secondary index to query.")] = ""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for key, decode, example in (
            ("expressionAttributeNames", self._names, '{"#state": "state"}'),
            ("expressionAttributeValues", self._values, '{":state": {"S": "new"}}'),
        ):
            try:
                decode()
            except (msgspec.DecodeError, ValueError, RecursionError):
                yield Problem(key, f"use JSON such as {example}")

    def query(self) -> dict[str, Any]:
        fields = {
            "TableName": self.table_name,
            "IndexName": self.index_name,
            "KeyConditionExpression": self.key_condition_expression,
            "FilterExpression": self.filter_expression,
            "ExpressionAttributeNames": self._names(),
            "ExpressionAttributeValues": self._values(),
            "Select": "COUNT",
        }
        return {name: value for name, value in fields.items() if value}

    def _names(self) -> dict[str, str]:
        return msgspec.json.decode(self.expression_attribute_names, type=dict[str, str])

    def _values(self) -> Any:
        return _attribute({"M": msgspec.json.decode(self.expression_attribute_values)})["M"]


def _attribute(written: Any) -> dict[str, Any]:
    """As the API takes it. Manifests give a binary value as plain text, and not in base64."""
    match [*written.items()] if isinstance(written, dict) else None:
        case [("B", str(text))]:
            return {"B": b64encode(text.encode()).decode()}
        case [("L", list(items))]:
            return {"L": [*map(_attribute, items)]}
        case [("M", dict(members))]:
            return {"M": {name: _attribute(value) for name, value in members.items()}}
        case [("NULL", _)]:
            return {"NULL": True}
        case [("S" | "N", str()) | ("BOOL", bool()) | ("SS" | "NS", list())]:
            return dict(written)
    raise ValueError


class _Page(msgspec.Struct, rename="pascal"):
    count: int
    last_evaluated_key: Any = None


class DynamoDb(AwsTrigger[DynamoDbSettings]):
    settings_type = DynamoDbSettings
    scaler_name = "awsDynamoDBScaler"
    metric_format = "aws-dynamodb-{table_name}"
    deadline_timeouts = 1 + _MOST_PAGES
    advice: ClassVar = {
        ("ResourceNotFound",): "the table does not exist; check tableName, indexName and awsRegion",
        ("Validation",): "DynamoDB refuses the query; check indexName and the expressions",
    }

    @property
    def limited(self) -> str:
        return self.settings.table_name

    async def read(self) -> Reading:
        (count, blind_spot), age_s = await self.quota.ask(self._count, every_s=self.min_interval_s)
        # A query is eventually consistent, which usually takes under a second.
        return self.settings.reading(count, stale_s=1 + age_s, blind_spot=blind_spot)

    async def _count(self) -> tuple[int, str]:
        request, count = self.settings.query(), 0
        for _ in range(_MOST_PAGES):
            page = await self.call(DYNAMODB, "Query", request, _Page)
            count += page.count
            if not page.last_evaluated_key:
                return count, ""
            request["ExclusiveStartKey"] = page.last_evaluated_key
        if count > self.settings.activation_target_value:
            return count, _CUT_SHORT
        raise TriggerError(f"found no work in the first {_MOST_PAGES} MB; {_BY_KEYS}", setup=True)
