"""Run Jobs on Kubernetes."""
