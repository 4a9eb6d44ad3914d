"""The process: leader election, dispatch to the controllers, and HTTP."""
