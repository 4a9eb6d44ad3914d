"""The names that are stored on a ScaledObject, its HPA and its pods. None may ever change."""

NAME_LABEL = "scaledobject.keda.sh/name"
DIGEST_ANNOTATION = "scaledobject.jobtide.sh/digest"
"""On an HPA. It changes when a field is taken out, which the server's defaults would hide."""

PAUSED_REPLICAS_ANNOTATION = "autoscaling.keda.sh/paused-replicas"
PAUSED_SCALE_IN_ANNOTATION = "autoscaling.keda.sh/paused-scale-in"
PAUSED_SCALE_OUT_ANNOTATION = "autoscaling.keda.sh/paused-scale-out"
FORCE_ACTIVATION_ANNOTATION = "autoscaling.keda.sh/force-activation"
HPA_EXCLUDED_LABELS_ANNOTATION = "scaledobject.keda.sh/hpa-excluded-labels"
TRANSFER_HPA_ANNOTATION = "scaledobject.keda.sh/transfer-hpa-ownership"
HPA_OWNERSHIP_ANNOTATION = "validations.keda.sh/hpa-ownership"

BUSY_LABEL = "jobtide.sh/busy"
DRAINING_LABEL = "jobtide.sh/draining"
COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost"
OWN_COST_ANNOTATION = "scaledobject.jobtide.sh/own-cost"
"""While jobtide sets a pod's deletion cost: the one that it had before, or nothing."""
MARKED_BY_LABEL = "scaledobject.jobtide.sh/marked-by"
"""On a pod with marks: the API group of its ScaledObject. Stray marks are found by it."""
BUSY_SINCE_ANNOTATION = "scaledobject.jobtide.sh/busy-since"

COMPOSITE_METRIC = "composite-metric"

CHECK_FAILED = "ScaledObjectCheckFailed"
"""The reason of `Ready` when the spec, or something that it names, is at fault."""
