"""The external metrics API, from which the HPAs of keda.sh ScaledObjects get their numbers."""
