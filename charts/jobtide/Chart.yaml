apiVersion: v2
name: jobtide
description: Scale Kubernetes Jobs and Deployments from queues, with KEDA's manifests.
type: application
# `make manifests` copies both versions from the package.
version: 0.2.0
appVersion: 0.2.0
# Jobs rely on podReplacementPolicy. The suffix admits vendors' versions, such as 1.31.2-eks-1.
kubeVersion: ">=1.29.0-0"
keywords: [jobs, queue, autoscaling, keda]
