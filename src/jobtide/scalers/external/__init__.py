"""gRPC scalers that were written for KEDA."""
