"""ActiveMQ Classic and Artemis, both read through Jolokia."""
