"""The targets of ScaledObjects, their pods and their HPAs, as a cluster has them."""
