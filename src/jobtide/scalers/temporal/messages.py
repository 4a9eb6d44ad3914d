"""The parts of Temporal's WorkflowService that report a task queue's backlog."""

from __future__ import annotations

from jobtide.scalers.common.protobuf import build

SERVICE = "/temporal.api.workflowservice.v1.WorkflowService"
QUEUE_TYPES = {"workflow": 1, "activity": 2, "nexus": 3}
NORMAL_QUEUE = 1
ENHANCED_MODE = 1

messages = build(
    TaskQueue={1: "string name", 2: "int64 kind"},
    Stats={1: "int64 backlog"},
    Selection={1: "repeated string build_ids", 2: "bool unversioned", 3: "bool all_active"},
    DescribeQueue={
        1: "string namespace",
        2: "TaskQueue queue",
        3: "int64 type",
        5: "int64 mode",
        6: "Selection versions",
        7: "repeated int64 types",
        8: "bool report_stats",
    },
    TypeInfo={2: "Stats stats"},
    TypeEntry={2: "TypeInfo info"},
    VersionInfo={1: "repeated TypeEntry types"},
    VersionEntry={2: "VersionInfo info"},
    Queue={3: "repeated VersionEntry versions", 5: "Stats stats"},
    Version={1: "string build_id", 2: "string deployment"},
    DescribeVersion={1: "string namespace", 3: "Version version", 4: "bool report_stats"},
    VersionQueue={1: "string name", 2: "int64 type", 3: "Stats stats"},
    VersionQueues={2: "repeated VersionQueue queues"},
)
